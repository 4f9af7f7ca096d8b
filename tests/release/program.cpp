// Written against the headers of release 0.1.0, and never to be adapted to later ones: it must keep
// compiling and giving the same results. Structs are filled by position, and functions are named by
// their exact types, since those are what an innocent change breaks.
#include <tensorctl/tensorctl.h>

#include <array>
#include <cstring>
#include <iostream>

namespace {

using namespace tensorctl;

template <typename Signature>
constexpr bool has(Signature* /*function*/) {
  return true;
}

using Text = const std::string&;
using Tensors = std::span<const Tensor>;
static_assert(has<Bundle(Text, const ReadOptions&, const Context&)>(load));
static_assert(has<void(Text, Bundle, const WriteOptions&, const Context&)>(save));
static_assert(has<std::vector<InputFile>(Text, const ReadOptions&, const Context&)>(find_inputs));
static_assert(has<ModelFolderPlan(std::vector<Tensor>, const ModelFolderOptions&, const Context&)>(
    plan_model_folder));
static_assert(has<std::optional<Shape>(Text)>(configured_block_size));
static_assert(has<std::vector<FormatSummary>()>(list_formats));
static_assert(has<Tensor(const Tensor&, Tensors, const BlockSize&, const Context&)>(dequantize));
static_assert(has<Tensor(const Tensor&, const Tensor&, const Context&)>(masked_select));
static_assert(has<std::vector<Tensor>(const Tensor&, bool, const Context&)>(unique));
static_assert(has<MappedBytes(const Tensor&, Verify, const Context&)>(map_bytes));
static_assert(has<std::unordered_set<std::string>(const std::vector<Tensor>&)>(scaled_names));
static_assert(has<std::string(const Tensor&, const PlotOptions&, const Context&)>(plot_json));
static_assert(has<std::string(std::string_view)>(json_string));

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

std::vector<float> floats_of(const Tensor& tensor) {
  std::vector<float> values(element_count(tensor.shape));
  read_into(cast(logical(tensor), parse_dtype("float32")),
            std::as_writable_bytes(std::span(values)));
  return values;
}

Tensor matrix() {
  const std::array<float, 6> values = {0, 1, 2, 3, 0, 5};
  return make_tensor("model.w", parse_dtype("f32"), {2, 3}, std::as_bytes(std::span(values)));
}

void transform_and_store(const std::string& path) {
  const Context context{1, {}, {}, nullptr};
  const RepackOptions turned{parse_slice(":,1:"), std::vector{1, 0}, Layout::column_major(2)};
  const Tensor tensor =
      cast(repack(matrix(), turned), parse_dtype("bf16"), {Overflow::kSaturate, nullptr});
  Writer writer(path, {"tensor", true, false, false, false, true, 1, {}}, context);
  writer.write({{writer.arranged(tensor)}, {{"step", "7", true}}});
  writer.commit();

  Input input(path);
  const Bundle part = input.next_part().value_or(Bundle{});
  require(floats_of(part.tensors.at(0)) == std::vector<float>{1, 0, 2, 5}, "the stored values");
  const auto& [key, value, is_json] = part.metadata.at(0);
  require(key == "step" && value == "7" && is_json, "the metadata");
}

void select_and_rename() {
  std::vector<Tensor> tensors = {matrix()};
  Selection selection({"*.w"}, {});
  selection.filter(tensors);
  selection.require_matches();
  Renaming renaming;
  renaming.add(regex_rule(R"(^model\.(\w+)$)", "${1}0"));
  FormerNames former;
  renaming.apply(tensors, former);
  require(former.at("w0") == "model.w", "the new name");
  require(choose_casts(tensors, parse_dtype("f16"), {{"w0"}, false, {}}).at(0) == CastChoice::kKept,
          "the choice of casts");
  require(group_by_device_and_dtype({{tensors[0]}}).size() == 1, "the groups");
}

void search_and_measure() {
  const std::vector<Tensor> tensors = {matrix()};
  std::string text;
  write_nonzero(tensors, {parse_condition(">2")}, {false, false, true},
                [&](std::string_view more) { text += more; });
  require(text == "1\t0\t3.0\n1\t2\t5.0\n", "the indices");
  Statistics found;
  statistics(tensors, {[&](std::size_t, const Statistics& result) { found = result; }, {}});
  require(found.zero == 2 && found.max == 5, "the statistics");
  Difference difference{Difference::Verdict::kShape};
  compare(tensors, tensors, {0, 0},
          {[&](std::size_t, const Difference& result) { difference = result; }, {}});
  require(difference.verdict == Difference::Verdict::kEqual, "the comparison");
}

void catch_errors() {
  const Error own(ErrorKind::kUsage, "cause", "file", "name");
  require(std::strcmp(own.what(), "file: tensor 'name': cause") == 0, "an error's line");
  try {
    load("/nonexistent.npy");
  } catch (const Error& error) {
    return require(error.kind() == ErrorKind::kIo && error.file() == "/nonexistent.npy",
                   "an error's kind");
  }
  require(false, "an error");
}

}  // namespace

int main() {
  try {
    transform_and_store("release.tensor");
    select_and_rename();
    search_and_measure();
    catch_errors();
  } catch (const std::exception& error) {
    std::cerr << "This has changed since the release: " << error.what() << "\n";
    return 1;
  }
}
