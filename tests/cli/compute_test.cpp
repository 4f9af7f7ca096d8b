// eval, concat, split and merge: operands, model folders, memory, and what they refuse.
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Computing : Sandbox {
  Computing() {
    write("v.npy", npy_file("<f4", "(3,)", f32({1, 2, 4})));
    write("a.safetensors", safetensors_file({{"w", "F32", "[2,2]", f32({1, 2, 3, 4})},
                                             {"n", "I64", "[1]", i64({7})}}));
    write("b.safetensors", safetensors_file({{"n", "I64", "[1]", i64({7})},
                                             {"w", "F32", "[2,2]", f32({5, 6, 7, 8})}}));
  }

  std::string values(const std::string& command) const {
    return output("tensorctl " + command + " | tensorctl print --json | jq -c .values");
  }

  void points_at(const std::string& expression, const std::string& caret,
                 const std::string& words) const {
    const Result result = run("tensorctl eval '" + expression + "' v.npy -o out.npy");
    CHECK(result.status == 2);
    check_contains(result.err, {words, "\n  " + expression + "\n  " + caret + "\n"});
  }

  void write_adapter(const std::string& module, const std::string& settings) const {
    output("mkdir -p lora");
    write("lora/adapter_config.json", R"({"peft_type":"LORA","lora_alpha":2)" + settings + "}");
    const std::string stem = "base_model.model." + module;
    write("lora/adapter_model.safetensors",
          safetensors_file({{stem + ".lora_A.weight", "F32", "[1,2]", f32({1, 10})},
                            {stem + ".lora_B.weight", "F32", "[2,1]", f32({1, 2})}}));
    write("base.safetensors", safetensors_file({{"m.weight", "F32", "[2,2]", f32({1, 2, 3, 4})}}));
  }
};

TEST_CASE_FIXTURE(Computing, "operands are looked up by name, or serve every name") {
  CHECK(values("eval 'a + 0.5 * (b - a)' a=a.safetensors b=b.safetensors --keep n") ==
        "[[3,4],[5,6]]\n[7]\n");
  CHECK(values("eval 'x * s[0]' a.safetensors s=b.safetensors::n -t w") == "[[7,14],[21,28]]\n");
  CHECK(values("eval 'x + v[2]' v=v.npy <a.safetensors") == "[[5,6],[7,8]]\n[11]\n");
  CHECK(values("eval 'sum(a)' a=a.safetensors::w") == "10\n");
  CHECK(values("eval -x v.npy") == "[-1,-2,-4]\n");
  output("cp v.npy p=q.npy; tensorctl convert v.npy -o v.raw");
  CHECK(values("eval 'x + r' ./p=q.npy r=v.raw --in-dtype f32") == "[2,4,8]\n");
  refuses("tensorctl eval 'x + b' v.npy b=b.safetensors",
          {"b.safetensors has no tensor", "--keep"});
  refuses("tensorctl eval '1 + 1' v.npy", {"has no x", "v.npy"});
  refuses("tensorctl eval x p=q.npy v.npy", {"./p="});
  refuses("tensorctl eval 'x + b' b=- <v.npy", {"only once"});
}

TEST_CASE_FIXTURE(Computing, "a pipe may be used twice") {
  CHECK(output("cat v.npy | tensorctl eval 'x / max(x) + x[0]' --format csv") ==
        "1.25\n1.5\n2.0\n");
  const std::string big = "tensorctl eval 'ones(20, 1000000)' | TMPDIR=/none ";
  CHECK(output(big + "tensorctl eval 'x * x + x' | tensorctl eval 'int32(sum(x))' --format csv") ==
        "40000000\n");
}

TEST_CASE_FIXTURE(Computing, "a terminal shows the result") {
  check_contains(run_on_terminal("NO_COLOR=1 tensorctl eval 'x * 2' v.npy").out,
                 {"v  float32 [3]", "[2.0 4.0 8.0]"});
}

TEST_CASE_FIXTURE(Computing, "a seed gives the same values on any threads") {
  const auto drawn = [&](const std::string& flags) {
    return output("tensorctl eval 'randn(700000)' " + flags + " | cksum");
  };
  CHECK(drawn("--seed 1 --threads 1") == drawn("--seed 1 --threads 4"));
  CHECK(drawn("--seed 1") != drawn(""));
}

TEST_CASE_FIXTURE(Computing, "a mistake has a caret under it") {
  points_at("x +* 2", "   ^", "needs a value");
  points_at("(x", "  ^", "')'");
  points_at("sqr(x)", "^^^", "the nearest is sqrt");
  points_at("x + y", "    ^", "y=PATH");
  points_at("x + [1, 2]", "  ^", "[3] and [2] do not broadcast");
  points_at("sum(x, axes=0)", "       ^^^^", "sum(x, axis=");
  points_at("norm(x, 1)", "        ^", "one too many");
  points_at("0 < x < 1", "      ^", "do not chain");
  points_at("x > 0 and x", "      ^^^", "&, | and ~");
  points_at("np.exp(x)", "   ^^^", "no prefix");
  points_at("x − 1", "  ^", "needs an operator");
  points_at("x[x > 1]", " ^", "masked-select");
  points_at("x + [[1], 2]", "          ^", "one length");
  points_at("x * 1.2.3", "    ^^^^^", "no number");
}

TEST_CASE_FIXTURE(Computing, "integers never wrap, and only results are narrowed") {
  refuses("tensorctl eval 'int64(x) << 61' v.npy -o o.npy", {"overflows int64 at index 2"});
  refuses("tensorctl eval '6 // int8(x - 2)' v.npy -o o.npy", {"divided by zero at index 1"});
  refuses("tensorctl eval 'sum(int64(x * 0 + 1) << 62)' v.npy -o o.npy", {"in a sum"});
  refuses("tensorctl eval 'uint8(x) * 100' v.npy -o o.npy", {"400", "--overflow saturate"});
  refuses("tensorctl eval 'x[int8(x)]' v.npy -o o.npy", {"index 4 is outside"});
  CHECK(values("eval 'uint8(x) * 100 // 2' v.npy") == "[50,100,200]\n");
  CHECK(notes("tensorctl eval 'uint8(x) * 100' v.npy --overflow saturate --format csv",
              {"1 value overflowed"}) == "100\n200\n255\n");
}

TEST_CASE_FIXTURE(Computing, "the limits of an expression") {
  const auto fault = [](const std::string& text) { return error_of([&] { Expression{text}; }); };
  CHECK(fault(repeated("(", 63) + "x" + repeated(")", 63)) == "no error");
  check_contains(fault(repeated("(", 64) + "x" + repeated(")", 64)), {"limit of 64"});
  check_contains(fault("x" + repeated("+x", 64)), {"limit of 64"});
  check_contains(fault(repeated("-", 60000) + "x"), {"limit of 64"});
  check_contains(fault("x" + repeated("+(x" + repeated("*x", 20) + ")", 13)), {"limit of 256"});
  CHECK(fault("[" + repeated("-1,", 20000) + "]") == "no error");
  check_contains(fault(repeated(" ", 65536) + "x"), {"limit of 65536"});
  CHECK(values("eval 'argmax(" + repeated("softmax(", 30) + "x" + repeated(")", 30) +
               " >= 0)' v.npy") == "0\n");
}

TEST_CASE_FIXTURE(Computing, "the manual lists the functions that the help does") {
  const std::string page = read_project_file("docs/computing.md");
  for (const FunctionSummary& function : list_functions())
    check_contains(page, {"`" + function.name + "(" + function.parameters + ")`"});
}

TEST_CASE_FIXTURE(Computing, "a folder's config follows, and codes are not weights") {
  output("mkdir m; cp a.safetensors m/model.safetensors");
  write("m/config.json", R"({"dtype": "float32"})");
  output(
      "tensorctl eval 'x * 2' m --keep n --dtype bf16 -o e/; tensorctl merge m m --dtype f16 -o "
      "g/");
  CHECK(read("e/config.json") == R"({"dtype": "bfloat16"})");
  CHECK(read("g/config.json") == R"({"dtype": "float16"})");
  write("q.safetensors", safetensors_file({{"l.weight", "F8_E4M3", "[2,2]", u8({56, 56, 56, 56})},
                                           {"l.weight_scale", "F32", "[]", f32({3})}}));
  for (const std::string command : {"eval 'x * 2'", "merge q.safetensors", "concat q.safetensors",
                                    "split --cut 'l.weight={a,b}'"}) {
    refuses("tensorctl " + command + " q.safetensors -o out/", {"l.weight", "--dequantize"});
  }
  notes("tensorctl eval 'max(x)' q.safetensors", {"stored codes"});
  CHECK(values("merge q.safetensors q.safetensors --dequantize") == "[[3,3],[3,3]]\n");
}

TEST_CASE_FIXTURE(Computing, "concat across inputs") {
  CHECK(values("concat a.safetensors b.safetensors --axis w=1") == "[[1,2,5,6],[3,4,7,8]]\n[7]\n");
  CHECK(values("concat a.safetensors b.safetensors --axis 0 --axis w=1") ==
        "[[1,2,5,6],[3,4,7,8]]\n[7,7]\n");
  refuses("tensorctl concat a.safetensors b.safetensors --axis n=0 -o o.npz",
          {"b.safetensors", "'w'", "differs", "--axis 'w=N'"});
  refuses("tensorctl concat a.safetensors a.safetensors --axis x=0", {"matches no tensor"});
  refuses("tensorctl concat a.safetensors v.npy", {"'v'", "has no tensor of this name"});
  output("tensorctl convert v.npy --dtype f16 -o h.tensor");
  refuses("tensorctl concat v.npy h.tensor", {"float16", "float32", "--dtype"});
  CHECK(values("concat v.npy h.tensor --dtype f32 --stack") == "[[1,2,4],[1,2,4]]\n");
  CHECK(values("concat < <(cat h.tensor h.tensor)") == "[1,2,4,1,2,4]\n");
}

TEST_CASE_FIXTURE(Computing, "experts are stacked and unstacked") {
  output(
      "tensorctl eval 'reshape(arange(24), 12, 2)' -o w.npy;"
      "tensorctl split w.npy --cut 'w=l.experts.{0..11}.w' --unstack -o moe.safetensors");
  CHECK(values("convert moe.safetensors -t l.experts.10.w") == "[20,21]\n");
  output(
      "tensorctl concat moe.safetensors --join '*.experts.{0..11}.w=*.w' --stack |"
      "tensorctl diff - w.npy");
  refuses("tensorctl concat moe.safetensors --join '*.{0..12}.w=*.w'", {"lacks 'l.experts.12.w'"});
  refuses("tensorctl concat moe.safetensors --join '*.{0,1}.w=w'", {"same number"});
  refuses("tensorctl concat moe.safetensors --join '*.{0,1}.w=*.2.w' -o o.npz", {"l.experts.2.w"});
  refuses("tensorctl split w.npy --cut 'w={a,b}' --sizes 4,4,4", {"3 pieces", "must be 2"});
}

TEST_CASE_FIXTURE(Computing, "split writes all its files or none") {
  CHECK(output("tensorctl eval 'arange(11)' | tensorctl split --unstack --format npy --out-dir p;"
               "ls p | sed -n '1p;$p'") == "00.npy\n10.npy\n");
  refuses("tensorctl split v.npy --unstack --out-dir p", {"another split"});
  refuses("tensorctl split v.npy --parts 2 --out-dir q", {"no 2 equal pieces", "--sizes"});
  refuses("tensorctl split v.npy --sizes 1,1 --out-dir q", {"add up to 3"});
  refuses("tensorctl split v.npy --parts 3", {"--out-dir"});
  output(
      "tensorctl eval 'ones(4, 300000)' -o d.tensor;"
      "printf x | dd of=d.tensor bs=1 seek=4000000 conv=notrunc status=none");
  refuses("tensorctl split d.tensor --parts 2 --out-dir q", {"checksum"});
}

TEST_CASE_FIXTURE(Computing, "a LoRA, worked by hand") {
  write_adapter("m", "");
  CHECK(values("merge base.safetensors --lora lora") == "[[3,22],[7,44]]\n");
  CHECK(values("merge --lora lora --weights -0.5 < <(cat base.safetensors)") ==
        "[[0,-8],[1,-16]]\n");
  notes("tensorctl convert base.safetensors lora -o both.safetensors",
        {"only put beside", "--lora"});
  write_adapter("m", R"(,"fan_in_fan_out":true)");
  CHECK(values("merge base.safetensors --lora lora/adapter_model.safetensors") ==
        "[[3,6],[23,44]]\n");
}

TEST_CASE_FIXTURE(Computing, "a piped base takes no config from the working folder") {
  write_adapter("m", "");
  write("base.safetensors", safetensors_file({{"m.weight", "F32", "[2,2]", f32({1, 2, 3, 4})},
                                              {"wte.weight", "F32", "[1,2]", f32({5, 6})}}));
  write("config.json", "of another program");
  CHECK(values("merge --lora lora < <(cat base.safetensors)") == "[[3,22],[7,44]]\n[[5,6]]\n");
}

TEST_CASE_FIXTURE(Computing, "an adapter that is not understood is refused by name") {
  const std::string merge = "tensorctl merge base.safetensors --lora lora -o out/";
  write_adapter("other", "");
  refuses(merge, {"other.lora_A.weight", "no weight for 'other.weight'"});
  write_adapter("m", R"(,"init_lora_weights":"pissa")");
  refuses(merge, {"adapter_config.json", "pissa"});
  write_adapter("m", R"(,"layer_replication":[[0,1]])");
  refuses(merge, {"layer_replication"});
  write_adapter("m", R"(,"use_dora":true)");
  refuses(merge, {"no magnitude"});
  output("rm lora/adapter_config.json");
  refuses(merge, {"adapter_config.json"});
  refuses("tensorctl merge base.safetensors --lora a.safetensors", {"no key of a LoRA"});
}

TEST_CASE_FIXTURE(Computing, "merges of models, worked by hand") {
  CHECK(values("merge a.safetensors b.safetensors --weights 3,1") == "[[2,3],[4,5]]\n[7]\n");
  CHECK(values(
            "merge b.safetensors --base a.safetensors --method task-arithmetic --weights 2 -t w") ==
        "[[9,10],[11,12]]\n");
  // All four changes are 4, so the first two stay.
  CHECK(values("merge b.safetensors --base a.safetensors --method ties -t w") == "[[5,6],[3,4]]\n");
  // A third of the way round a right angle is 30 degrees.
  output(
      "tensorctl eval '[1., 0]' -o p.npy; tensorctl eval '[0., 1]' -o q.npy;"
      "tensorctl merge p.npy q.npy --method slerp --weights 2,1 |"
      "tensorctl diff - <(tensorctl eval '[sqrt(3) / 2, 0.5]') --atol 1e-7");
  const std::string both = "tensorctl merge a.safetensors b.safetensors -o o.npz ";
  refuses(both + "--weights 1", {"--weights", "2 here"});
  refuses(both + "--weights 1,-1", {"sum"});
  refuses(both + "--method ties", {"--base"});
  refuses(both + "--density 0.5", {"--method ties"});
  refuses("tensorctl merge v.npy p.npy", {"[3]", "[2]", "p.npy"});
  output("tensorctl convert a.safetensors v.npy -o more.safetensors");
  refuses("tensorctl merge a.safetensors more.safetensors -o o.npz", {"'v'", "--exclude"});
  refuses("tensorctl merge <(tensorctl eval '[nan, 1]') q.npy --method slerp -o o.npy", {"NaN"});
}

// Under a sanitizer there is no cap, and it would take minutes.
TEST_CASE_FIXTURE(Computing, "memory does not grow with a tensor" * doctest::skip(kSanitized)) {
  CHECK(output("cap_memory 131072; tensorctl eval 'rand(8192, 8192)' -o r.npy;"
               "tensorctl eval 'sum(softmax(x, axis=0))' r.npy --dtype f16 --format csv") ==
        "8192.0\n");
  output(
      "cap_memory 131072; tensorctl merge r.npy --base <(tensorctl eval 'x.T' r.npy) --method ties "
      "|"
      "tensorctl check");
}

}  // namespace
}  // namespace tensorctl::test
