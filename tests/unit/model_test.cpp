// The model layer and its errors, as a C++ caller meets them.
#include "builders/gguf.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

Error thrown_by(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error;
  }
  return {ErrorKind::kUsage, "no error"};
}

std::string keyword(const Remedy& remedy) {
  return "<" + remedy.setting + "|" + remedy.value + ">";
}

TEST_CASE("an error's remedies are data, which a caller puts into its own words") {
  const Error error =
      thrown_by([] { data_of(cast(tensor_of("f32", {1}, f32({1e9F})), parse_dtype("f16"))); });
  REQUIRE(error.remedies().size() == 2);
  CHECK(error.remedies()[0].setting == "CastOptions::overflow");
  CHECK(error.remedies()[0].value == "saturate");
  const Error twice = error.reworded([](const Remedy&) { return "x"; }).reworded(keyword);
  check_contains(twice.what(),
                 {"tensor 't'", "pass <CastOptions::overflow|saturate> for the nearest",
                  "or <CastOptions::overflow|allow> for infinity"});
  CHECK(twice.kind() == ErrorKind::kOverflow);
}

TEST_CASE("a file's text is never taken for a remedy") {
  const Sandbox box;
  const std::string path = box.write("a.json", "[1, 2]");
  const std::string twin = box.write("`WriteOptions::force`.json", "[3]");
  ModelReader reader({.paths = {twin, path}}, {});
  const auto same_name = [](ModelPart& part, const std::string&) {
    part.bundle.tensors[0].name = "x";
  };
  const Error error =
      thrown_by([&] { write_model(reader, {box.path("o.npz")}, {.label = same_name}); });
  check_contains(error.reworded(keyword).what(),
                 {"also in " + twin + ", but", "<ModelSource::include|>"});
  CHECK(error.remedies().size() == 3);
}

TEST_CASE("convert_model casts the weights, leaves codes and scales, and words its notes") {
  const Sandbox box;
  const std::string path = box.write(
      "m.safetensors", safetensors_file({{"m.a.weight", "F8_E4M3", "[1,2]", u8({0x38, 0x40})},
                                         {"m.a.weight_scale", "F32", "[1]", f32({3})},
                                         {"m.b", "F32", "[2]", f32({1, -2})}}));
  std::string notes;
  const Context context{.on_note = [&](const std::string& note) { notes += note; },
                        .vocabulary = keyword};
  const ModelConversion conversion{.cast = {parse_dtype("f16"), {.keep = {"*.weight"}}},
                                   .renames = {{"the prefix", prefix_rule("m.")}},
                                   .metadata = {{"step", "1"}, {"step", "7"}}};
  convert_model({.paths = {path}}, conversion, {box.path("o.tensor")}, context);
  const Bundle plain = load(box.path("o.tensor"));
  REQUIRE(plain.tensors.size() == 3);
  CHECK(data_of(plain.tensors[1]) == f32({3}));
  CHECK(plain.tensors[2].name == "b");
  CHECK(data_of(plain.tensors[2]) == u16({0x3c00, 0xc000}));
  CHECK(metadata_integer(plain, "step") == 7);
  check_contains(notes, {"1 tensor named by <CastRules::keep|>, 1 tensor of quantized codes or "
                         "scales (see <ModelSource::dequantize|>)"});

  const std::vector<TensorPair> pairs =
      load_pairs({.paths = {path, box.path("o.tensor")}, .dequantize = DequantizeOptions{}});
  REQUIRE(pairs.size() == 4);
  CHECK(pairs[0].name() == "a.weight");
  CHECK(!pairs[0].actual.has_value());
  CHECK(data_of(pairs[0].expected.value()) == f32({3, 6}));
}

TEST_CASE("metadata has the types that a GGUF file declares, also after a merge") {
  using Kind = MetadataType::Kind;
  const Sandbox box;
  const Bundle file =
      load(box.write("m.gguf", gguf::gguf_file({gguf::pair("layers", 4, u32({12})),
                                                gguf::pair("eps", 6, f32({0.5})),
                                                gguf::pair("ids", 9, u32({3}) + i64({0})),
                                                gguf::pair("name", 8, gguf::text("12"))},
                                               {})));
  Bundle bundle = merge({{.metadata = {{"eps", "2", true}, {"tied", "true"}}}, file});
  CHECK(metadata_type(file, "eps") == MetadataType{Kind::kFloat32});
  CHECK(metadata_type(bundle, "eps") == MetadataType{Kind::kInt64});
  CHECK(metadata_type(bundle, "layers") == MetadataType{Kind::kUint32});
  CHECK(metadata_type(bundle, "ids") == MetadataType{Kind::kInt16, 1});
  CHECK(metadata_type(bundle, "name") == MetadataType{Kind::kString});
  CHECK(metadata_integer(bundle, "layers") == 12);
  CHECK(metadata_real(file, "eps") == 0.5);
  CHECK(metadata_bool(bundle, "tied") == true);
  CHECK(!metadata_integer(bundle, "absent").has_value());
  check_contains(error_of([&] { metadata_integer(file, "eps"); }), {"'eps' is '0.5'", "integer"});
  set_metadata(bundle, {"layers", "many"});
  CHECK(metadata_type(bundle, "layers") == MetadataType{Kind::kString});
}

}  // namespace
}  // namespace tensorctl::test
