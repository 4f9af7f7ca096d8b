// Deltas and manifests, each against a small model.
#include <algorithm>

#include "builders/data.h"
#include "fuzz/memory_files.h"
#include "fuzz/repairs.h"
#include "fuzz/targets.h"
#include "fuzz/trials.h"

namespace tensorctl::fuzz {
namespace {

using namespace test;

// A tensor for each width of word.
Bundle old_model() {
  Bundle model;
  for (const auto& [dtype, count] : {std::pair("bf16", 600), {"u8", 24}, {"f32", 12}, {"i64", 6}}) {
    const std::string data = Random(4).bytes(count * parse_dtype(dtype).bits() / 8);
    model.tensors.push_back(tensor_of(dtype, {count}, data, dtype));
  }
  return model;
}

// A lone tensor is the base of any other, whatever their names.
std::string old_version(size_t index) {
  static const std::vector<std::string> paths = [] {
    std::vector<std::string> all;
    for (const Tensor& tensor : old_model().tensors)
      all.push_back(memory_file("old-" + tensor.name + ".tensor", written({{tensor}}, "tensor")));
    return all;
  }();
  return paths.at(index);
}

// The decoder runs before any checksum is known, so wrong ones do not shield it.
bool run_delta(const std::string& input) {
  static const std::vector<Tensor> bases = old_model().tensors;
  if (!try_content("step.tensor", input)) return false;
  const std::string path = memory_path("step.tensor");
  return accepts([&] {
    const std::vector<Tensor> entries = load(path, {}, kOneThread).tensors;
    if (std::ranges::any_of(entries, [](const Tensor& t) { return t.nbytes() > 1 << 20; })) return;
    const auto base = std::ranges::find_if(
        bases, [&](const Tensor& t) { return !entries.empty() && t.dtype == entries[0].dtype; });
    const std::string old = old_version((base - bases.begin()) % bases.size());
    // From a pipe, chunks are found as they come.
    const bool from_file = accepts([&] {
      apply_deltas({{old, path}}, {.path = "/dev/null"}, kOneThread);
    });
    const MemoryPipe pipe(input);
    apply_deltas({{old, "-"}}, {.path = "/dev/null"}, kOneThread);
    require(from_file, "a delta that applies from a pipe applies from a file");
  });
}

std::string delta_to(size_t base, const Tensor& next) {
  const std::string path = output_path("step.tensor");
  write_delta({{old_version(base), memory_file("new.tensor", written({{next}}, "tensor"))}},
              {.path = path}, kOneThread);
  return content_of(path);
}

// One for each coding, and one for each other width of word.
Seeds delta_seeds() {
  const std::vector<Tensor> bases = old_model().tensors;
  const auto flipping = [&](size_t base, size_t stride, char bits) {
    std::string data = data_of(bases[base], 1);
    for (size_t i = 0; i < data.size(); i += stride) data[i] ^= bits;
    return delta_to(base, tensor_of(bases[base].dtype.name(), bases[base].shape, data));
  };
  // As a stream has it, with no size in the header.
  std::string unsized = flipping(0, 100, 1);
  unsized.replace(unsized.find("\"stored\""), 8, "\"unused\"");
  return {flipping(0, 2000, 0),
          flipping(0, 100, 1),
          flipping(0, 2, 3),
          flipping(0, 1, 3),
          delta_to(0, tensor_of("bf16", {600}, std::string(1200, 'x'))),
          flipping(1, 12, 1),
          flipping(2, 4, 1),
          flipping(3, 8, 1),
          unsized};
}

bool run_manifest(const std::string& input) {
  return accepts([&] { check_manifest({{old_version(1)}}, parse_manifest(input), kOneThread); });
}

Seeds manifest_seeds() {
  const auto hashed = [](HashAlgorithm algorithm, bool json) {
    return to_text(hash_model({{old_version(1)}}, algorithm, kOneThread), json);
  };
  return {hashed(HashAlgorithm::kXxh3, false), hashed(HashAlgorithm::kXxh3, true),
          hashed(HashAlgorithm::kSha256, false)};
}

}  // namespace

std::vector<Target> version_targets() {
  return {
      {"delta", run_delta, delta_seeds,
       "formats/delta/stored_delta formats/delta/chunk_coder formats/tensor/stored_chunks",
       "json tensor zstd", pad_header_line},
      {"manifest", run_manifest, manifest_seeds, "lib/src/model/manifest", "json manifest"},
  };
}

}  // namespace tensorctl::fuzz
