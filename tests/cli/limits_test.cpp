// Each documented limit, at its edge and just past it, under a cap on memory and on CPU time.
#include <fmt/core.h>

#include "builders/gguf.h"
#include "builders/onnx.h"
#include "builders/torch.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Limits : Sandbox {
  using Maker = std::function<std::string(int size)>;

  static std::string capped(int mebibytes = 256) {
    return fmt::format("cap_memory {}; ulimit -t {}; tensorctl --threads 2 ", mebibytes << 10,
                       kSanitized ? 200 : 10);
  }

  void check_past(const std::string& name, const std::string& content, const std::string& words,
                  int mebibytes = 256) const {
    write(name, content);
    refuses(capped(mebibytes) + "inspect " + name, {name, words});
  }

  void check_edge(const std::string& name, int limit, const Maker& make) const {
    write(name, make(limit));
    output(capped() + "check " + name);
    check_past(name, make(limit + 1), fmt::format("limit of {}", limit));
  }
};

std::string ones(int count) { return to_string(Shape(count, 1)); }
std::string nested(int depth, const std::string& core = "") {
  return std::string(depth, '[') + core + std::string(depth, ']');
}
std::string byte_entry(const std::string& name, const std::string& shape) {
  return fmt::format(R"("name":"{}","dtype":"uint8","shape":{},"nbytes":1)", name, shape);
}

TEST_CASE_FIXTURE(Limits, "rank 26") {
  check_edge("x.tensor", 26, [](int n) { return tensor_file(byte_entry("w", ones(n)), "x"); });
  check_edge("x.npy", 26,
             [](int n) { return npy_file("|u1", "(" + repeated("1,", n) + ")", "x"); });
  check_edge("x.safetensors", 26, [](int n) {
    return safetensors_file({{"w", "U8", ones(n), "x"}});
  });
  check_edge("x.gguf", 26, [](int n) {
    return gguf::gguf_file({}, {gguf::entry("w", Shape(n, 1), gguf::kInt8, 0)}, "x");
  });
  check_edge("x.pb", 26, [](int n) {
    return repeated(onnx::integer(1, 1), n - 1) + onnx::vector_of(2, 1) + onnx::field(9, "x");
  });
  check_edge("x.pt", 26,
             [](int n) { return torch::checkpoint(torch::view_of(0, Shape(n, 1), Shape(n, 1))); });
  check_edge("x.json", 26, [](int n) { return nested(n, "1"); });
  write("x.raw", "x");
  for (const std::string& command : {"convert --in-shape " + ones(27), "view --shape " + ones(27),
                                     "convert --slice " + repeated("None,", 26) + ":"}) {
    refuses("set -f; " + capped() + command + " x.raw --in-dtype u8 -o o.tensor", {"limit of 26"});
  }
}

TEST_CASE_FIXTURE(Limits, "64 physical axes") {
  // Blocks of one element would be dropped, so the tensor is empty to keep its size in range.
  check_edge("x.tensor", 64, [](int n) {
    return tensor_file(
        fmt::format(
            R"("name":"w","dtype":"uint8","shape":[0,1,1,1,1],"layout":"aBCde{}{}","nbytes":0)",
            repeated("2b2c", 29), repeated("2b", n - 63)),
        "");
  });
}

TEST_CASE_FIXTURE(Limits, "names of 4,096 bytes") {
  const auto name = [](int n) { return std::string(n, 'n'); };
  check_edge("x.tensor", 4096, [&](int n) { return tensor_file(byte_entry(name(n), "[]"), "x"); });
  check_edge("x.safetensors", 4096, [&](int n) {
    return safetensors_file({{name(n), "U8", "[]", "x"}});
  });
  check_edge("x.npz", 4096, [&](int n) {
    return zip_file({{name(n) + ".npy", npy_file("|u1", "()", "x")}});
  });
  check_edge("x.gguf", 4096, [&](int n) {
    return gguf::gguf_file({}, {gguf::entry(name(n), {1}, gguf::kInt8, 0)}, "x");
  });
  check_edge("x.pb", 4096,
             [&](int n) { return onnx::vector_of(2, 1, name(n)) + onnx::field(9, "x"); });
  check_edge("x.pt", 4096, [&](int n) {
    return torch::checkpoint("}" + torch::text(name(n)) + torch::view_of(0, {}, {}) + "s");
  });
  check_past("x.index.json", R"({"weight_map":{"w":")" + std::string(20'000'000, '/') + "\"}}",
             "limit of 4096");

  write("w.npy", npy_file("|u1", "()", "x"));
  refuses(capped() + "convert w.npy -o o.tensor --rename w=" + name(4097), {"limit of 4096"});
  // Four bytes stand for each that is not UTF-8.
  write("x.gguf",
        gguf::gguf_file({}, {gguf::entry(std::string(1025, '\xff'), {1}, gguf::kInt8, 0)}, "x"));
  refuses(capped() + "convert x.gguf -o o.tensor", {"limit of 4096"});
}

TEST_CASE_FIXTURE(Limits, "nesting of 256") {
  check_edge("x.tensor", 256, [](int n) {
    return tensor_file(byte_entry("w", "[]") + R"(,"x":)" + nested(n - 3), "x");
  });
  check_edge("x.safetensors", 256, [](int n) {
    return safetensors_with_header(
        R"({"w":{"dtype":"U8","shape":[],"data_offsets":[0,1],"x":)" + nested(n - 2) + "}}", "x");
  });
  check_edge("x.onnx", 256, [](int n) { return onnx::model_of(onnx::within_subgraphs("", n)); });
  check_edge("x.pt", 256, [](int n) {
    return torch::checkpoint(torch::view_of(0, {}, {}) + std::string(n, '\x85'));
  });
  const auto arrays = [](int n) {
    return gguf::gguf_file(
        {gguf::pair("k", 9, repeated(u32({9}) + i64({1}), n - 1) + u32({0}) + i64({0}))}, {});
  };
  check_edge("x.gguf", 256, arrays);
  check_past("x.npy", npy_with_header("{'descr':" + nested(256) + "}", ""), "limit of 256");
  output("mkdir -p d/" + repeated("a/", 257));
  refuses(capped() + "inspect d", {"limit of 256"});

  // In a .tensor header, two more levels enclose a metadata value.
  write("x.gguf", arrays(254));
  output("tensorctl convert x.gguf | tensorctl inspect");
  write("x.gguf", arrays(255));
  refuses(capped() + "convert x.gguf -o o.tensor", {"'k'", "limit of 256"});
}

TEST_CASE_FIXTURE(Limits, "a header, an index or a pickle of 100 MB") {
  constexpr std::uint32_t kPast = 100'000'001;
  const std::string words = "limit of 100 MB";
  const std::vector<std::pair<std::string, std::string>> starts = {
      {"x.tensor", R"({"format":"tensor",)"},
      {"x.safetensors", i64({kPast}) + "{\""},
      {"x.npy", "\x93NUMPY" + u8({2, 0}) + u32({kPast})},
      {"x.gguf", "GGUF" + u32({3}) + i64({0, 1, kPast - 32})},
      {"x.pt", torch::checkpoint("X" + u32({kPast - 5}))},
      {"x.index.json", "{"},
      {"x.raw.json", "{"}};
  write("x.raw", "x");
  for (const auto& [name, start] : starts) {
    write(name, start);
    output(fmt::format("truncate -s {} {}", name.ends_with("json") ? kPast : kPast + 100, name));
    refuses(capped() + "inspect " + (name == "x.raw.json" ? "x.raw" : name), {name, words});
  }
  refuses("(echo -n '{\"format\":\"tensor\",'; cat /dev/zero || true) | (" + capped() + "inspect)",
          {words});
  check_past("x.npz", "PK\5\6" + u16({0, 0, 1, 1}) + u32({kPast, 0}) + u16({0}), words);

  write("edge.safetensors",
        safetensors_with_header("{}" + repeated(std::string(1000, ' '), 100'000).substr(2), ""));
  output(capped(512) + "check edge.safetensors");
}

TEST_CASE_FIXTURE(Limits, "500,000 tensors") {
  constexpr int kPast = 500'001;
  const std::string words = "limit of 500000";
  const auto numbered = [](const std::function<std::string(int)>& item) {
    std::string all;
    for (int i = 0; i < kPast; ++i) all += item(i);
    return all;
  };
  const std::string entries = numbered([](int i) {
    return fmt::format(R"("name":"{}","dtype":"u8","shape":[0],"nbytes":0}},{{)", i);
  });
  check_past("x.tensor", tensor_header(entries.substr(0, entries.size() - 3)), words);
  const std::string members = numbered([](int i) {
    return fmt::format(R"(,"{}":{{"dtype":"U8","shape":[0],"data_offsets":[0,0]}})", i);
  });
  check_past("x.safetensors", safetensors_with_header("{" + members.substr(1) + "}", ""), words);
  check_past("x.index.json",
             R"({"weight_map":{)" +
                 numbered([](int i) { return fmt::format(R"(,"{0}":"{0}")", i); }).substr(1) + "}}",
             words);
  check_past("x.gguf", "GGUF" + u32({3}) + i64({kPast, 0}), words);
  std::vector<std::pair<std::string, std::string>> arrays(kPast);
  for (int i = 0; i < kPast; ++i) arrays[i].first = std::to_string(i) + ".npy";
  check_past("x.npz", zip_file(arrays), words);

  // These have no count, so the limit is met only after 500,000 descriptions have been made.
  constexpr int kRoomForThose = 640;
  check_past("x.onnx", onnx::model_of(repeated(onnx::field(5, onnx::vector_of(2, 0)), kPast)),
             words, kRoomForThose);
  check_past("x.pt",
             torch::checkpoint("(" + torch::view_of(0, {}, {}) + std::string(kPast - 1, '2') + "l"),
             words, kRoomForThose);
  write("parts", repeated(npy_file("|u1", "(0,)", ""), kPast));
  refuses("cat parts | (" + capped() + "check --json | jq -r .message >&2; exit 2)", {words});
}

TEST_CASE_FIXTURE(Limits, "a strided view of 1 GiB") {
  const auto broadcast = [](std::int64_t size) {
    return torch::checkpoint(torch::view_of(0, {size}, {0}));
  };
  write("x.pt", broadcast(1 << 30));
  CHECK(output(capped() + "nonzero x.pt --where ==0 --limit 1") == "0\n");
  write("x.pt", broadcast((1 << 30) + 1));
  refuses(capped() + "convert x.pt -o o.tensor", {"x.pt", "limit of 1 GiB", "--expand"});
  CHECK(output(capped() + "nonzero x.pt --where ==0 --limit 1 --expand") == "0\n");
}

TEST_CASE_FIXTURE(Limits, "10 million empty arrays in JSON") {
  write("x.npy", npy_file("<f4", "(10000000, 0)", ""));
  CHECK(output(capped() + "convert x.npy --format json | tr -cd ] | wc -c") == "10000001\n");
  write("x.npy", npy_file("<f4", "(10000001, 0)", ""));
  refuses(capped() + "convert x.npy -o o.json", {"'x'", "limit of 10000000"});
  refuses(capped() + "convert x.npy -o o.json --dry-run", {"'x'", "limit of 10000000"});
}

TEST_CASE_FIXTURE(Limits, "a zstd window of 128 MiB") {
  write("x.npy", npy_file("|u1", "()", "x"));
  output("cat x.npy | zstd --long=27 > edge.zst; cat x.npy | zstd --long=28 > past.zst");
  output(capped() + "check edge.zst");
  refuses(capped() + "inspect past.zst", {"past.zst", "limit of 128 MiB"});
}

TEST_CASE_FIXTURE(Limits, "a pickle of millions of empty containers") {
  // As Python writes lists, and as only a forger writes tuples.
  check_past("x.pt", torch::checkpoint("(" + repeated("]\x94", 8'000'000) + "l"),
             "lists and dicts than the limit of 2000000");
  check_past("x.pt", torch::checkpoint("(" + repeated(")", 16'000'000) + "l"),
             "one for every two of its bytes");
}

TEST_CASE_FIXTURE(Limits, "a small pickle cannot ask for endless work") {
  const std::string flags =
      "}(" + torch::text(std::string(100'000, 'k')) + std::string(20'000 - 1, '2') + "u";
  std::string view = torch::view_of(0, {}, {});
  view.replace(view.find("_rebuild_tensor"), 15, "_rebuild_tensor_v2");
  view.insert(view.size() - 2, "NN" + flags);
  check_past("x.pt", torch::checkpoint("(" + view + std::string(400'000, '2') + "l"), "steps");
}

}  // namespace
}  // namespace tensorctl::test
