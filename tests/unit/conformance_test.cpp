// One suite for every format, on a file, a pipe and a store that cannot map. A new line in the
// registry is tested here according to what it says of itself.
#include <map>

#include "builders/edge.h"
#include "builders/gguf.h"
#include "builders/jpeg.h"
#include "builders/onnx.h"
#include "format.h"
#include "support/sandbox.h"
#include "unit/counting_store.h"

namespace tensorctl::test {
namespace {

class Trial {
 public:
  Trial(const Format& format, bool compress) : format_(format), compress_(compress) {}

  std::string write(const Bundle& bundle, int threads = 0) {
    save(box_.path("out"), bundle,
         {.format = std::string(format_.name), .force = true, .compress = compress_},
         {.threads = threads});
    // What a headerless format cannot record, its reader is told.
    if (format_.name == "raw" || format_.is_text) {
      options_ = {.dtype = bundle.tensors[0].dtype, .shape = bundle.tensors[0].shape};
    }
    return box_.read("out");
  }

  // From each kind of store, with the data read as it arrives.
  std::vector<Bundle> read(const std::string& content) {
    const Pipe pipe(content);
    return {read_from(file(content)), read_from(pipe.path()), read_from(store.put("in", content))};
  }

  ReadOptions read_options() const {
    ReadOptions options = options_;
    if (format_.recognise == nullptr) options.format = format_.name;
    return options;
  }

  Bundle read_from(const std::string& path) const {
    Input input(path, read_options());
    Bundle bundle = input.next_part().value();
    for (Tensor& tensor : bundle.tensors) {
      tensor.payload = memory_payload(data_of(tensor));
    }
    CHECK_FALSE(input.next_part().has_value());
    return bundle;
  }

  std::string file(const std::string& content) const { return box_.write("in", content); }

  void check_round_trip(const Bundle& bundle) {
    for (const Bundle& back : read(write(bundle))) {
      REQUIRE(back.tensors.size() == bundle.tensors.size());
      if (format_.keeps_metadata) CHECK(back.metadata == bundle.metadata);
      for (size_t i = 0; i < back.tensors.size(); ++i) {
        check_same(back.tensors[i], bundle.tensors[i]);
      }
    }
  }

  void check_every_cut(const std::string& whole) {
    for (size_t size = 0; size < whole.size(); ++size) {
      INFO("cut at ", size);
      const std::string cut = whole.substr(0, size);
      for (const std::string& path : {file(cut), store.put("in", cut)}) {
        check_contains(error_of([&] { load(path, {.format = std::string(format_.name)}); }),
                       {path});
        check_contains(error_of([&] { read_from(path); }), {path});
      }
      const Pipe pipe(cut);
      check_contains(error_of([&] { read_from(pipe.path()); }), {pipe.path()});
    }
  }

  // Of a float32 matrix of 2,000 rows of 4,000 bytes.
  void check_reads_only_what_it_needs(const std::string& content, const std::string& data) {
    store.take_bytes_read();  // what earlier trials read
    const Tensor tensor = load(store.put("in", content), read_options()).tensors.at(0);
    CHECK(store.take_bytes_read() < 128 << 10);
    CHECK(data_of(repack(tensor, {.slice = parse_slice("1500:1510")})) ==
          data.substr(6'000'000, 40'000));
    const int64_t for_rows = store.take_bytes_read();
    CHECK(data_of(tensor) == data);
    CHECK(store.take_bytes_read() < std::ssize(content) + (128 << 10));
    // Deflate has no way in but from the start, and a compressed .tensor has chunks of 2 MiB.
    if (compress_ && format_.name == "npz") return;
    CHECK(for_rows <= (compress_ ? 2'200'000 : 40'000));
  }

  CountingStore store;

 private:
  // Text has one NaN and one true, so there it is values that must come back, and not bits.
  std::string comparable(const Tensor& tensor) const {
    if (!format_.is_text) return data_of(logical(tensor));
    const char* other = tensor.dtype.kind() != DTypeKind::kInteger ? "complex128" : "uint64";
    const Tensor wide = cast(logical(tensor), parse_dtype(other), {Overflow::kAllow});
    return data_of(tensor.dtype == wide.dtype && wide.dtype.bits() == 128
                       ? cast(view(wide, parse_dtype("f64")), wide.dtype)
                       : wide);
  }

  void check_same(const Tensor& back, const Tensor& original) const {
    INFO(original.dtype.name(), " ", to_string(original.shape));
    CHECK(back.dtype == original.dtype);
    CHECK(back.shape == original.shape);
    CHECK(comparable(back) == comparable(original));
    if (format_.many_tensors) CHECK(back.name == original.name);
    if (format_.keeps_layout) CHECK(back.layout == original.layout);
    CHECK(back.device == (format_.keeps_device ? original.device : Device{}));
  }

  const Format& format_;
  bool compress_;
  Sandbox box_;
  ReadOptions options_;
};

void for_each_format(const std::function<void(const Format&, Trial&)>& body) {
  for (const Format* format : all_formats()) {
    // Pictures and C headers hold no ordinary tensor, and have trials of their own.
    if (format->write == nullptr || format->is_by_request) continue;
    for (const bool compress : {false, true}) {
      if (compress && format->max_level == 0) continue;
      INFO("format ", std::string(format->name), ", compressed: ", compress);
      Trial trial(*format, compress);
      body(*format, trial);
    }
  }
}

Tensor random_tensor(const DType& dtype, const Shape& shape, const std::string& name = "t") {
  const Tensor description{
      .dtype = dtype, .shape = shape, .layout = Layout::row_major(shape.size())};
  const std::string data = Random(7).bytes(description.nbytes());
  return make_tensor(name, dtype, shape, std::as_bytes(std::span(data)));
}

TEST_CASE("every dtype comes back bit for bit, or is refused by name") {
  std::vector<DType> dtypes = {parse_dtype("posit24", 24), parse_dtype("numpy:<U3", 96)};
  for (const DTypeSummary& summary : list_dtypes()) dtypes.push_back(summary.dtype);
  for_each_format([&](const Format& format, Trial& trial) {
    for (const DType& dtype : dtypes) {
      const Bundle bundle{{random_tensor(dtype, {3, 4 * dtype.block()})}};
      if (format.holds == nullptr || format.holds(dtype)) {
        trial.check_round_trip(bundle);
      } else {
        check_contains(error_of([&] { trial.write(bundle); }),
                       {"'t'", dtype.name(), dtype.has_values() ? "cast it with ModelCast::to" : "",
                        "view(dtype)"});
      }
    }
  });
}

TEST_CASE("scalars, empty tensors, the highest rank and tensors of many blocks") {
  for_each_format([](const Format& format, Trial& trial) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{2, 0, 3}, Shape(26, 1), Shape{701, 1003}}) {
      const Bundle bundle{{random_tensor(parse_dtype("f32"), shape)}};
      if ((shape.size() > 2 && format.name.ends_with("sv")) ||
          (shape.size() > 4 && format.name == "gguf")) {
        check_contains(error_of([&] { trial.write(bundle); }), {"'t'", "axes"});
      } else {
        trial.check_round_trip(bundle);
      }
    }
  });
}

TEST_CASE("names, order, metadata, layouts and devices are kept where they can be") {
  for_each_format([](const Format& format, Trial& trial) {
    Bundle bundle{{}, {{"z", "line\nbreak \"quoted\""}, {"a", ""}, {"format", "pt"}}};
    for (const char* name : {"z", "a.1", "sub/\"\\\t\xe2\x82\xac", "m"}) {
      bundle.tensors.push_back(random_tensor(parse_dtype("i16"), {2, 3}, name));
    }
    bundle.tensors[0].device = parse_device("cuda:1");
    if (format.name != "raw") {
      bundle.tensors[0] = repack(bundle.tensors[0], {.to = Layout::from_tag("Ba2b")});
    }
    if (!format.many_tensors) {
      check_contains(error_of([&] { trial.write(bundle); }),
                     {"one tensor", "ModelSource::include"});
      bundle.tensors.resize(1);
    }
    trial.check_round_trip(bundle);
    if (format.many_tensors) trial.check_round_trip({});
  });
}

TEST_CASE("the bytes do not depend on the number of threads") {
  for_each_format([](const Format&, Trial& trial) {
    const Bundle bundle{
        {repack(random_tensor(parse_dtype("f32"), {900, 1100}), {.permute = std::vector{1, 0}})}};
    CHECK(trial.write(bundle, 1) == trial.write(bundle, 5));
  });
}

TEST_CASE("a file cut at any length is an error that names it") {
  for_each_format([](const Format& format, Trial& trial) {
    Bundle bundle{{random_tensor(parse_dtype("f32"), {2, 3})}};
    if (format.many_tensors) bundle.tensors.push_back(random_tensor(parse_dtype("i8"), {5}, "u"));
    // A table that is cut short is a shorter table.
    if (format.name.ends_with("sv")) return;
    std::string whole = trial.write(bundle);
    if (format.is_text) whole.pop_back();                        // the newline
    if (format.name == "gguf") whole.resize(whole.size() - 27);  // the last padding is optional
    trial.check_every_cut(whole);
  });
}

TEST_CASE("opening reads only headers, and a slice only its rows") {
  const Tensor tensor = random_tensor(parse_dtype("f32"), {2000, 1000});
  for_each_format([&](const Format& format, Trial& trial) {
    if (!format.is_text)
      trial.check_reads_only_what_it_needs(trial.write({{tensor}}), data_of(tensor));
  });
}

// What the tool reads but does not write, built field by field around one float32 matrix.
using MatrixFile =
    std::function<std::string(int64_t rows, int64_t columns, const std::string& data)>;

std::map<std::string_view, MatrixFile> read_only_files() {
  return {
      {"gguf",
       [](int64_t rows, int64_t columns, const std::string& data) {
         return gguf::gguf_file({}, {gguf::entry("t", {columns, rows}, 0, 0)}, data);
       }},
      {"tflite",
       [](int64_t rows, int64_t columns, const std::string& data) {
         return flat::tflite(
             {flat::tflite_tensor("t", 0, {static_cast<int>(rows), static_cast<int>(columns)})},
             {data});
       }},
      {"pte",
       [](int64_t rows, int64_t columns, const std::string& data) {
         return flat::pte({static_cast<int>(rows), static_cast<int>(columns)}, u8({0, 1}), data);
       }},
      {"onnx", [](int64_t rows, int64_t columns, const std::string& data) {
         return onnx::model_of(onnx::field(
             5, onnx::integer(1, rows) + onnx::vector_of(1, columns, "t") + onnx::field(9, data)));
       }}};
}

TEST_CASE("formats that are only read pass the same trials") {
  const std::map<std::string_view, MatrixFile> builders = read_only_files();
  for (const Format* format : all_formats()) {
    INFO("format ", std::string(format->name));
    if (format->write == nullptr && format->many_tensors) REQUIRE(builders.contains(format->name));
    if (!builders.contains(format->name)) continue;
    const MatrixFile& build = builders.at(format->name);
    Trial trial(*format, false);
    for (const Bundle& back : trial.read(build(2, 4, counting(0, 32)))) {
      REQUIRE(back.tensors.size() == 1);
      CHECK(back.tensors[0].name == "t");
      CHECK(back.tensors[0].dtype.name() == "float32");
      CHECK(back.tensors[0].shape == Shape{2, 4});
      CHECK(data_of(back.tensors[0]) == counting(0, 32));
    }
    trial.check_every_cut(build(2, 4, counting(0, 32)));
    if (format->name == "tflite") continue;  // its tables lie among its data, so all is fetched
    const std::string data = Random(3).bytes(8'000'000);
    trial.check_reads_only_what_it_needs(build(2000, 1000, data), data);
  }
}

TEST_CASE("pictures come from any store, and are errors when they are cut") {
  Trial png(format_named("png"), false);
  for (const char* dtype : {"u8", "u16"}) {
    for (const Shape& shape : {Shape{3, 5}, Shape{2, 3, 2}, Shape{701, 403, 3}, Shape{1, 1, 4}})
      png.check_round_trip({{random_tensor(parse_dtype(dtype), shape)}});
  }
  png.check_every_cut(png.write({{random_tensor(parse_dtype("u8"), {2, 3})}}));
  Trial jpeg(format_named("jpeg"), false);
  for (const bool progressive : {false, true}) {
    for (const Bundle& back : jpeg.read(jpeg_file(progressive)))
      CHECK(back.tensors.at(0).shape == Shape{5, 9, 3});
    jpeg.check_every_cut(jpeg_file(progressive));
  }
}

TEST_CASE("a model's folder, index, config and sidecars are found in any store") {
  CountingStore store;
  store.put(
      "m/model.safetensors.index.json",
      R"({"weight_map":{"a.weight":"one.safetensors","a.weight_scale_inv":"two.safetensors"}})");
  store.put("m/one.safetensors",
            safetensors_file({{"a.weight", "F8_E4M3", "[1,3]", u8({0x38, 0x40, 0x38})}}));
  store.put("m/two.safetensors",
            safetensors_file({{"a.weight_scale_inv", "F32", "[1,2]", f32({3, 5})}}));
  store.put("m/config.json",
            R"({"quantization_config":{"quant_method":"fp8","weight_block_size":[2,2]}})");
  store.put("m/extra/x.raw", u8({7, 8}));
  store.put("m/extra/x.raw.json", R"({"dtype":"uint8","shape":[2]})");
  Bundle model = load(CountingStore::root() + "m");
  Dequantizer dequantizer;
  dequantizer.collect(model);
  dequantizer.apply(std::array{&model});
  REQUIRE(model.tensors.size() == 2);
  CHECK(model.tensors[0].name == "extra/x");
  CHECK(data_of(model.tensors[0]) == u8({7, 8}));
  CHECK(data_of(model.tensors[1]) == f32({3, 6, 5}));
}

}  // namespace
}  // namespace tensorctl::test
