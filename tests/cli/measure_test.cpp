// inspect --stats, check and diff.
#include <limits>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInf = std::numeric_limits<float>::infinity();

std::string mixed_model() {
  return safetensors_file({{"w", "F32", "[8]", f32({2, 4, 4, 4, 5, 5, 7, 9})},
                           {"bad", "F32", "[4]", f32({kNan, -kInf, 1, 3})},
                           {"zero", "I8", "[2]", u8({0, 0})},
                           {"empty", "F32", "[0]", ""}});
}

TEST_CASE_FIXTURE(Sandbox, "statistics, with what is wrong standing out") {
  write("m.safetensors", mixed_model());
  CHECK(output("tensorctl inspect m.safetensors --stats --json | jq -c .stats") ==
        R"({"min":2,"max":9,"mean":5,"std":2,"nan":0,"inf":0,"zero":0}
{"min":1,"max":3,"mean":2,"std":1,"nan":1,"inf":1,"zero":0}
{"min":0,"max":0,"mean":0,"std":0,"nan":0,"inf":0,"zero":2}
{"min":"nan","max":"nan","mean":"nan","std":"nan","nan":0,"inf":0,"zero":0}
)");
  check_contains(
      output("tensorctl inspect m.safetensors --stats"),
      {"1 NaN, 1 inf\n", "100%  all zero\n", "; 1 with NaN, 1 with infinity, 1 all zero"});
  check_contains(run_on_terminal("tensorctl inspect m.safetensors --stats").out,
                 {"\x1b[1;31mbad", "\x1b[33mzero", "▃▁█▁▆▁▁▃▁▃"});
}

TEST_CASE_FIXTURE(Sandbox, "a table of statistics fits a narrow terminal") {
  write("m.safetensors",
        safetensors_file({{"model.language_model.layers.17.self_attn.q_proj.weight", "F32", "[2]",
                           f32({1, 2})}}));
  const std::string script = "NO_COLOR=1 tensorctl inspect m.safetensors --stats";
  check_contains(run_on_terminal("stty cols 60 rows 24; " + script).out,
                 {"model.lan…ttn.q_proj.weight  "});
  check_contains(run_on_terminal("stty cols 200 rows 24; " + script).out, {"layout", "layers.17"});
}

TEST_CASE_FIXTURE(Sandbox,
                  "statistics never count padding, and go on past a tensor without values") {
  write("x.npy", npy_file("|u1", "(1, 3)", u8({4, 5, 6})));
  CHECK(output("tensorctl repack x.npy --to aB8b --pad-value 99 | tensorctl inspect --stats --json "
               "| jq -c '.stats | [.min, .max, .zero]'") == "[4,6,0]\n");
  output("tensorctl view x.npy --dtype bits8 -o o.tensor");
  const Result result = run("tensorctl inspect o.tensor x.npy --stats --json | jq .stats.mean");
  CHECK(result.status == 2);
  CHECK(result.out == "null\n5\n");
  check_contains(result.err, {"o.tensor", "bits8", "--exclude"});
}

TEST_CASE_FIXTURE(Sandbox, "NaN in a checkpoint") {
  write("m.safetensors",
        safetensors_file({{"w", "BF16", "[2,3]", u16({0, 0x7f80, 0x3f80, 0, 0, 0x7fc0})}}));
  const Result result = run("tensorctl check m.safetensors");
  CHECK(result.status == 1);
  check_contains(result.out, {"m.safetensors: tensor 'w': 1 NaN (at [1,2]) and 1 inf (at [0,1])"});
  CHECK(run("tensorctl repack m.safetensors --to ba | tensorctl check --json | "
            "jq -c '[.fault, .nan, .first_nan, .inf, .first_inf]'")
            .out == "[\"nonfinite\",1,[1,2],1,[0,1]]\n");
  check_contains(output("tensorctl check m.safetensors --allow-nonfinite"), {"ok: "});
}

TEST_CASE_FIXTURE(Sandbox, "a short download") {
  output("mkdir m");
  const auto shard = [](const std::string& name) {
    return safetensors_file({{name, "F32", "[4]", f32({1, 2, 3, 4})}});
  };
  write("m/model-00001-of-00003.safetensors", shard("a"));
  write("m/model-00002-of-00003.safetensors", shard("b").substr(0, shard("b").size() - 4));
  for (const bool indexed : {false, true}) {
    if (indexed) {
      write("m/model.safetensors.index.json", R"({"weight_map":{
          "a":"model-00001-of-00003.safetensors", "b":"model-00002-of-00003.safetensors",
          "c":"model-00003-of-00003.safetensors"}})");
    }
    const Result result = run("tensorctl check m");
    CHECK(result.status == 1);
    check_contains(result.out, {"00002-of-00003.safetensors: tensor 'b'", "4 bytes missing",
                                "00003-of-00003.safetensors: this shard is missing", "2 problems"});
  }
}

TEST_CASE_FIXTURE(Sandbox, "check reports every fault, from a file or a pipe") {
  write("m.safetensors", safetensors_file({{"a", "U8", "[4]", "AAAA"},
                                           {"b", "U8", "[4]", "BBBB"},
                                           {"c", "U8", "[4]", "CCCC"},
                                           {"d", "F32", "[1]", f32({kInf})}}));
  output("tensorctl convert m.safetensors | sed 's/AAAA/AAAB/; s/CCCC/CCCD/' > m.tensor");
  for (const std::string input : {"m.tensor", "<(cat m.tensor)"}) {
    const Result result =
        run("tensorctl check --json " + input + " | jq -r '.name + \" \" + .fault'");
    CHECK(result.status == 1);
    CHECK(result.out == "a data\nc data\nd nonfinite\n");
  }
  const Result cut = run("head -c -10 m.safetensors | tensorctl check");
  CHECK(cut.status == 1);
  check_contains(cut.out, {"tensor 'b': truncated", "1 problem:"});
}

TEST_CASE_FIXTURE(Sandbox, "check tells a fault from trouble") {
  write("lfs.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
  write("empty.safetensors", "");
  write("noise.safetensors", Random(1).bytes(100));
  for (const std::string name : {"lfs", "empty", "noise"}) {
    CHECK(run("tensorctl check " + name + ".safetensors").status == 1);
  }
  refuses("tensorctl check absent.safetensors", {"absent.safetensors", "cannot open"});

  output("mkdir m");
  const Stored a{"a", "U8", "[1]", "x"};
  write("m/1.safetensors", safetensors_file({a}));
  write("m/2.safetensors", safetensors_file({a, {"b", "U8", "[1]", "y"}}));
  write("m/model.safetensors.index.json",
        R"({"weight_map":{"a":"1.safetensors","b":"2.safetensors"}})");
  const Result result = run("tensorctl check m");
  CHECK(result.status == 1);
  check_contains(result.out, {"m/2.safetensors: tensor 'a': it is also in the shard m/1."});
}

TEST_CASE_FIXTURE(Sandbox, "diff gives each status, in natural order") {
  write("a.safetensors", safetensors_file({{"l10", "F32", "[2]", f32({1, 2})},
                                           {"l9", "F32", "[2,2]", f32({1, 2, 3, kInf})},
                                           {"l1", "F32", "[3]", f32({kNan, -0.0F, kInf})},
                                           {"l2", "F32", "[1]", f32({1.25})},
                                           {"x", "F32", "[]", f32({1})}}));
  write("b.safetensors", safetensors_file({{"l1", "F64", "[3]", f64({kNan, 0, kInf})},
                                           {"l2", "U8", "[1]", u8({1})},
                                           {"l9", "F32", "[2,2]", f32({1, 2, 7, -kInf})},
                                           {"l10", "F32", "[1,2]", f32({1, 2})},
                                           {"y", "F32", "[]", f32({1})}}));
  const std::string diff = "tensorctl diff a.safetensors b.safetensors --atol 0.25";
  const Result json =
      run(diff + " --json | jq -c '[.name, .status, .mismatches, .first_index, .max_abs]'");
  CHECK(json.status == 1);
  CHECK(json.out == R"(["l1","equal",0,null,0]
["l2","close",0,null,0.25]
["l9","differs",2,[1,0],4]
["l10","shape",null,null,null]
["x","only_a",null,null,null]
["y","only_b",null,null,null]
)");
  check_contains(run(diff).out, {"<- first", "first: l9 at [1,0] is 3.0, expected 7.0\n",
                                 "6 tensors: 1 equal, 1 close, 1 different, 1 of another shape"});
  CHECK(run(diff + " -t l1 -t l2").status == 0);
  CHECK(run(diff + " -t x").status == 1);
  CHECK(run("tensorctl diff a.safetensors::x b.safetensors::y").status == 0);
  CHECK(run(diff + " -t l9 --slice 0").status == 0);
  refuses(diff + " --rtol -1", {"--rtol"});
  refuses("tensorctl diff a.safetensors", {"two inputs"});
}

TEST_CASE_FIXTURE(Sandbox, "diff takes raw bytes on either side, and dtypes without values") {
  write("x.npy", npy_file("<f4", "(2,)", f32({1, 2})));
  write("y.raw", u16({0x3c00, 0x4000}));
  CHECK(output("tensorctl diff y.raw x.npy --in-dtype f16") == "1 tensor: 1 equal\n");
  CHECK(output("tensorctl diff x.npy y.raw --in-dtype f16") == "1 tensor: 1 equal\n");
  refuses("tensorctl diff x.npy x.npy --in-dtype f16", {"x.npy", "--in-dtype contradicts"});

  write("p", short_form(R"("dtype":"bits16","shape":[2,2])", "aabbccdd"));
  write("q", short_form(R"("dtype":"bits16","shape":[2,2])", "aabbcxdd"));
  CHECK(run("tensorctl diff p p").status == 0);
  check_contains(run("tensorctl diff p q").out, {"has other bytes at [1,0]"});
}

TEST_CASE_FIXTURE(Sandbox, "diff names the side that is damaged") {
  write("x.npy", npy_file("|u1", "(4,)", "AAAA"));
  output("tensorctl convert x.npy | sed 's/AAAA/AAAB/' > bad.tensor");
  for (const std::string inputs : {"x.npy bad.tensor", "bad.tensor x.npy"}) {
    const Result result = run("tensorctl diff " + inputs);
    CHECK(result.status == 2);
    check_contains(result.err, {"bad.tensor: tensor 'x': checksum mismatch"});
  }
}

TEST_CASE_FIXTURE(Sandbox, "diff judges a pair alike whatever lies beside it") {
  // In float64, as in NumPy, 1.1 - 0.1 is exactly 1.
  for (const double beside : {0.0, double{kNan}, 1e300}) {
    write("a.npy", npy_file("<f8", "(2,)", f64({1.1, beside})));
    write("b.npy", npy_file("<f8", "(2,)", f64({0.1, beside})));
    CHECK(output("tensorctl diff a.npy b.npy --atol 1 --json | jq -r .status") == "close\n");
  }
}

TEST_CASE_FIXTURE(Sandbox, "diff has a cosine for values whose squares float64 cannot hold") {
  write("a.npy", npy_file("<f8", "(2,)", f64({3e-200, 0})));
  write("b.npy", npy_file("<f8", "(2,)", f64({3, 4})));
  CHECK(output("tensorctl diff a.npy b.npy --atol 9 --json | jq .cosine") == "0.6\n");
}

TEST_CASE_FIXTURE(Sandbox, "diff takes an opaque element of any size in bounded memory") {
  write("a.raw.json", R"({"dtype":"blob","bits":2147483648,"shape":[1]})");
  CHECK(
      output("truncate -s 256M a.raw; cap_memory 65536; tensorctl diff a.raw a.raw --threads 2") ==
      "1 tensor: 1 equal\n");
}

}  // namespace
}  // namespace tensorctl::test
