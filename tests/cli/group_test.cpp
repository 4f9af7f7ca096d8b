// The options of group.
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Lists : Sandbox {
  Lists() {
    write("p/a.tensor", labelled("w", "f16", "cuda:0"));
    write("p/b.tensor", labelled("w", "f16", "cuda:0"));
    write("p/c.tensor", labelled("v", "f16", "cuda:1"));
    write("p/d.tensor", labelled("u", "f32", "cuda:0"));
  }

  static std::string labelled(const std::string& name, const std::string& dtype,
                              const std::string& device) {
    return short_form(R"("shape":[0],"name":")" + name + R"(","dtype":")" + dtype +
                          R"(","device":")" + device + "\"",
                      "");
  }
};

TEST_CASE_FIXTURE(Lists, "group --with") {
  write("step", labelled("v", "f32", "cpu"));
  CHECK(output("tensorctl group p --with step --json | jq -c .with") ==
        "[[null,null]]\n"
        R"([[{"file":"step","name":"v"}]])"
        "\n[[null]]\n");
  write("wrong", labelled("w", "f16", "cuda:1"));
  const Result result = run("tensorctl group p --with wrong");
  CHECK(result.status == 1);
  check_contains(result.err, {"wrong: tensor 'w'", "p/a.tensor", "p/b.tensor", "cuda:1"});
  refuses("tensorctl group p/d.tensor --with step", {"no name in common"});
  CHECK(output("tensorctl group p/d.tensor --with 'step::*' --json | jq -r '.with[0][0].name'") ==
        "v\n");
  refuses("tensorctl group p --with 'step::*'", {"picks 1 tensor", "has 4"});
}

TEST_CASE_FIXTURE(Lists, "group --paths and --out-dir") {
  CHECK(output("tensorctl group p --paths --only cuda:0,half") == "p/a.tensor\np/b.tensor\n");
  CHECK(output("tensorctl group p --paths -0 --only float32,cuda:0,cuda:1") ==
        std::string("p/d.tensor\0", 11));
  refuses("tensorctl group p --paths --only mps", {"'mps'"});
  output("tensorctl group p --out-dir o");
  CHECK(output("ls o") == "cuda0-float16.tensor\ncuda0-float32.tensor\ncuda1-float16.tensor\n");
  CHECK(output("tensorctl inspect --json o/*16.tensor | jq -r .name") ==
        "p/a.tensor:w\np/b.tensor:w\nv\n");
  write("m.safetensors", safetensors_file({{"a", "U8", "[0]", ""}}, R"({"k":"v"})"));
  CHECK(output("tensorctl group m.safetensors --out-dir k >/dev/null; head -qn1 k/* | jq -r "
               ".metadata.k") == "v\n");
  write("evil", short_form(R"("dtype":"../../x","bits":8,"shape":[0])", ""));
  CHECK(output("tensorctl group evil --by dtype --out-dir e >/dev/null; ls e") ==
        "______x.tensor\n");
}

}  // namespace
}  // namespace tensorctl::test
