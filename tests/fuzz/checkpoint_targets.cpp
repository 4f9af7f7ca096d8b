// Archives, the pickles in them, and checkpoints of several files.
#include <algorithm>
#include <array>

#include "builders/distributed.h"
#include "fuzz/memory_files.h"
#include "fuzz/seeds.h"
#include "fuzz/targets.h"
#include "fuzz/trials.h"

namespace tensorctl::fuzz {
namespace {

using namespace test;

bool run_index(const std::string& input) {
  static const std::string first =
      memory_file("a.safetensors", written({{tensor_of("f32", {}, "abcd", "f32")}}, "safetensors"));
  static const std::string second =
      memory_file("b.bin", written({{tensor_of("u8", {1}, "a", "u8")}}, "torch"));
  static const std::string with_leftover =
      memory_file("both-00001-of-00002.safetensors",
                  safetensors_file({{"f32", "F32", "[]", "abcd"}, {"u8", "U8", "[1]", "a"}}));
  return try_path(memory_file("model.safetensors.index.json", input));
}

bool run_zip(const std::string& input) {
  return try_content("x.npz", input, {.verify_storages = true});
}

std::string checkpoint_of(const std::string& pickle) {
  return zip_file(
      {{"m/data.pkl", pickle + "."}, {"m/data/k", counting(0, 64)}, {"m/data/0", counting(0, 64)}});
}

// The pickle of a checkpoint, in both containers, with storages for it to name.
bool run_pickle(const std::string& input) {
  try_path(memory_file("x.pt", torch::checkpoint(input)));
  const std::string path = memory_file("x.pt", checkpoint_of(input));
  if (!try_path(path)) return false;
  accepts([&] {
    const Bundle tree = load(path, {.keeps_tree = true});
    if (std::ranges::any_of(tree.tensors, [](const Tensor& t) { return t.nbytes() > 1 << 20; }))
      return;
    const std::string nested = output_path("nested.pt");
    save(nested, tree, {.keeps_nesting = true}, {.threads = 1});
    try_path(nested);
  });
  return true;
}

torch::Members dcp_sample() {
  return torch::dcp_files({"m", "w"}, {2, 2}, {{{0, 0}, {2, 1}, {1, 3}}, {{0, 1}, {2, 1}, {2, 4}}});
}

// The first byte says what the pickle after it is: a checkpoint's .metadata, a rank of DTensors, or
// ZeRO's description of a model, in stage 2 or 3.
bool run_ranks(const std::string& input) {
  constexpr std::array kPlaces = {"dcp/.metadata", "dtensor/rank0.pt",
                                  "zero2/mp_rank_00_model_states.pt",
                                  "zero3/zero_pp_rank_0_mp_rank_00_model_states.pt"};
  [[maybe_unused]] static const bool prepared = [] {
    for (const auto& [name, content] : dcp_sample()) memory_file("dcp/" + name, content);
    for (const int stage : {2, 3}) {
      memory_file(fmt::format("zero{}/zero_pp_rank_0_mp_rank_00_optim_states.pt", stage),
                  torch::zero_partition(stage, 1, {1, 2, 3, 4, 5}));
    }
    return true;
  }();
  if (input.empty()) return false;
  const size_t role = static_cast<std::uint8_t>(input[0]) % kPlaces.size();
  const std::string pickle = input.substr(1);
  const std::string path =
      memory_file(kPlaces.at(role), role == 0 ? pickle + "." : checkpoint_of(pickle));
  return try_path(folder_of(path), {.consolidate = true});
}

Seeds ranks_seeds() {
  using namespace torch;
  const std::string local = Archive().vector({1, 2, 3, 4});
  const std::string strided =
      instance("_StridedShard", {{"dim", number(0)}, {"split_factor", number(2)}});
  const std::string frozen = dict({{"module", dict({{"n", local + "q\1"}})},
                                   {"param_shapes", "(" + dict({{"a", tuple({5})}}) + "l"},
                                   {"buffer_names", "(" + text("n") + "l"},
                                   {"shared_params", "((" + text("c") + text("a") + "ll"},
                                   {"frozen_param_shapes", dict({{"f", tuple({4})}})},
                                   {"frozen_param_fragments", dict({{"f", "h\1"}})}});
  const auto [file, item] = dcp_sample().front();
  const std::string place = instance(
      "_StorageInfo",
      {{"relative_path", text(file)}, {"offset", number(0)}, {"length", number(std::ssize(item))}});
  const std::string plain_value = instance(
      "Metadata",
      {{"state_dict_metadata", dict({{"v", instance("BytesStorageMetadata", {})}})},
       {"storage_data", "(" + instance("MetadataIndex", {{"fqn", text("v")}}) + place + "d"}});
  return {"0" + dcp_sample().back().second, "0" + plain_value,
          "1" + dict({{"w", dtensor({4}, local, strided + shard(-1), {1, 1}, {0, 0})}}),
          "2" + zero_model({}), "3" + frozen};
}

}  // namespace

std::vector<Target> checkpoint_targets() {
  return {
      {"index", run_index, index_seeds, "formats/folders/shards", "json safetensors"},
      {"zip", run_zip, zip_seeds,
       "formats/containers/zip/archive formats/containers/zip/deflate formats/npz/", "zip"},
      {"pickle", run_pickle, pickle_seeds,
       "formats/torch/pickle. formats/torch/flatten formats/torch/storage "
       "formats/torch/numpy_values formats/torch/plain_values formats/torch/subclasses",
       "pickle"},
      {"ranks", run_ranks, ranks_seeds,
       "formats/distributed/dcp formats/distributed/zero formats/distributed/pieces "
       "formats/torch/placements",
       "pickle ranks"},
  };
}

}  // namespace tensorctl::fuzz
