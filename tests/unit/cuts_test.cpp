// Files cut at every length, where the conformance suite and each format's own tests do not reach.
#include "builders/torch.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

// The bytes of all the tensors, from a file and from a pipe alike; nothing if both are refused.
std::optional<std::string> all_data_of(const Sandbox& box, const std::string& content,
                                       const ReadOptions& options = {}) {
  const auto read = [&](const std::string& path) -> std::optional<std::string> {
    std::string data;
    const std::string error = error_of([&] {
      for (const Tensor& tensor : load(path, options).tensors) data += data_of(tensor);
    });
    if (error == "no error") return data;
    check_contains(error, {path + ": "});
    return {};
  };
  std::optional<std::string> data = read(box.write("cut", content));
  CHECK(read(Pipe(content).path()).value_or("refused") == data.value_or("refused"));
  return data;
}

TEST_CASE_FIXTURE(Sandbox, "concatenated parts are whole only where a part ends") {
  const std::string first = tensor_file(R"("name":"w","dtype":"u8","shape":[2],"nbytes":2)", "ab");
  const std::string second = npy_file("|u1", "(2,)", "cd");
  const std::string whole = first + second + first;
  for (size_t size = 0; size <= whole.size(); ++size) {
    INFO("cut at ", size);
    CHECK(all_data_of(*this, whole.substr(0, size)).value_or("refused") ==
          (size == first.size()                   ? "ab"
           : size == first.size() + second.size() ? "abcd"
           : size == whole.size()                 ? "abcdab"
                                                  : "refused"));
  }
}

TEST_CASE_FIXTURE(Sandbox, "a zstd frame, the short form and a legacy checkpoint are never whole") {
  write("x.npy", npy_file("|u1", "(6,)", counting(0, 6)));
  for (const std::string& whole :
       {output("zstd -c x.npy"), short_form(R"("dtype":"u8","shape":[6])", counting(0, 6)),
        torch::checkpoint(torch::view_of(0, {6}, {1}))}) {
    CHECK(all_data_of(*this, whole).value_or("refused") == counting(0, 6));
    for (size_t size = 0; size < whole.size(); ++size) {
      INFO("cut at ", size);
      CHECK_FALSE(all_data_of(*this, whole.substr(0, size)).has_value());
    }
  }
}

TEST_CASE_FIXTURE(Sandbox, "a table is a shorter table, or is refused") {
  for (const std::string format : {"csv", "tsv"}) {
    std::string whole = "1,2,3\n4,5,6\n7,8,9\n";
    if (format == "tsv") std::replace(whole.begin(), whole.end(), ',', '\t');
    for (size_t size = 0; size <= whole.size(); ++size) {
      INFO(format, " cut at ", size);
      const auto data =
          all_data_of(*this, whole.substr(0, size), {.format = format, .dtype = parse_dtype("u8")});
      const int values = static_cast<int>(size + 1) / 2;
      if (data) CHECK(*data == counting(1, values));
      // The first row alone is a table of any width.
      if (values == 0 || values > 3) CHECK(data.has_value() == (values > 0 && values % 3 == 0));
    }
  }
}

TEST_CASE_FIXTURE(Sandbox, "a shard index and a sidecar are never whole") {
  write("a.safetensors", safetensors_file({{"w", "U8", "[1]", "x"}}));
  const std::string raw = write("x.raw", "x");
  for (const auto& [name, text] :
       {std::pair("m.index.json", R"({"weight_map":{"w":"a.safetensors"}})"),
        {"x.raw.json", R"({"dtype":"u8","shape":[1]})"}}) {
    const std::string whole = text;
    for (size_t size = 0; size <= whole.size(); ++size) {
      const std::string cut = write(name, whole.substr(0, size));
      check_contains(error_of([&] { load(cut.starts_with(raw) ? raw : cut); }),
                     {size == whole.size() ? "no error" : cut});
    }
  }
}

}  // namespace
}  // namespace tensorctl::test
