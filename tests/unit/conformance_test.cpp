// One suite for every format that can be written. A new line in the registry is tested here
// according to what it says of itself.
#include "format.h"
#include "support/sandbox.h"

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

  // From a file and from a pipe, with the data read as it arrives.
  std::vector<Bundle> read(const std::string& content) const {
    const Pipe pipe(content);
    return {read_from(file(content)), read_from(pipe.path())};
  }

  Bundle read_from(const std::string& path) const {
    ReadOptions options = options_;
    if (format_.recognise == nullptr) options.format = format_.name;
    Input input(path, options);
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
    if (format->write == nullptr) continue;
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
                       {"'t'", dtype.name(), dtype.has_values() ? "cast it with --dtype" : "",
                        "view --dtype"});
      }
    }
  });
}

TEST_CASE("scalars, empty tensors, the highest rank and tensors of many blocks") {
  for_each_format([](const Format& format, Trial& trial) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{2, 0, 3}, Shape(26, 1), Shape{701, 1003}}) {
      const Bundle bundle{{random_tensor(parse_dtype("f32"), shape)}};
      if (shape.size() > 2 && format.name.ends_with("sv")) {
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
      check_contains(error_of([&] { trial.write(bundle); }), {"one tensor", "--tensor"});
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
    if (format.many_tensors) bundle.tensors.push_back(random_tensor(parse_dtype("u8"), {5}, "u"));
    // A table that is cut short is a shorter table.
    if (format.name.ends_with("sv")) return;
    std::string whole = trial.write(bundle);
    if (format.is_text) whole.pop_back();  // the newline
    for (size_t size = 0; size < whole.size(); ++size) {
      INFO("cut at ", size);
      const std::string path = trial.file(whole.substr(0, size));
      check_contains(error_of([&] { load(path, {.format = std::string(format.name)}); }), {path});
      check_contains(error_of([&] { trial.read_from(path); }), {path});
      const Pipe pipe(whole.substr(0, size));
      check_contains(error_of([&] { trial.read_from(pipe.path()); }), {pipe.path()});
    }
  });
}

}  // namespace
}  // namespace tensorctl::test
