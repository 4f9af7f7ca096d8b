// convert --rename, --strip-prefix and --set-metadata, and merging.
#include <fmt/core.h>

#include "support/sandbox.h"
#include "tensorctl/select.h"

namespace tensorctl::test {
namespace {

std::string file_of(const std::vector<std::string>& names, const std::string& metadata = "") {
  std::vector<Stored> tensors;
  tensors.reserve(names.size());
  for (const std::string& name : names) {
    tensors.push_back({name, "U8", "[1]", counting(static_cast<int>(tensors.size()) + 1, 1)});
  }
  return safetensors_file(tensors, metadata);
}

struct Edits : Sandbox {
  std::string renamed(const std::vector<std::string>& names, const std::string& rules) const {
    write("in.safetensors", file_of(names));
    return output("tensorctl convert in.safetensors " + rules +
                  " | head -n1 | jq -j '[.tensors[].name] | join(\" \")'");
  }

  void refuses_rule(const std::string& rule, const std::vector<std::string>& parts) const {
    refuses("tensorctl convert in.safetensors -o o.tensor " + rule, parts);
  }
};

TEST_CASE_FIXTURE(Edits, "rules run in the order typed") {
  const std::vector<std::string> names = {"_orig_mod.fc.weight", "module._orig_mod.fc.bias"};
  CHECK(renamed(names, "--strip-prefix module. --strip-prefix _orig_mod.") == "fc.weight fc.bias");
  CHECK(renamed(names, "--strip-prefix _orig_mod. --strip-prefix module.") ==
        "fc.weight _orig_mod.fc.bias");
  CHECK(renamed({"a.w"}, "--rename a=b --strip-prefix b. --rename w=v") == "v");
  CHECK(renamed({"a.a.w", "aXw", "b.a.w"}, "--strip-prefix a.") == "a.w aXw b.a.w");
}

TEST_CASE_FIXTURE(Edits, "a rename keeps the data, and comes after selection and casting") {
  write("in.safetensors", file_of({"a", "b", "c"}));
  CHECK(output("tensorctl convert in.safetensors --exclude c --dtype i16 --keep b --rename a=c "
               "--rename b=a --format safetensors")
            .ends_with(u8({1, 0, 2})));
}

TEST_CASE_FIXTURE(Edits, "a regular expression does what it does in sed") {
  const std::vector<std::string> names = {"h.10.attn.weight", "aaa", "baac", "x=y"};
  const std::vector<std::pair<std::string, std::string>> rules = {
      {R"(^h\.([0-9]+)\.)", R"(layers.\1.)"},
      {R"(\.)", "_"},
      {"^a", "b"},
      {"a*", "-"},
      {"(.*)", R"(model.\1)"},
      {"^", "m."},
      {"$", ".0"},
      {"(b)?(a)", R"(<\2\1>)"},
      {"[=]", "=="},
      {R"(\ba)", "A"},
      {"weight|c", ""}};
  for (const auto& rule : rules) {
    CHECK(renamed(names, fmt::format("--rename '{}={}'", rule.first, rule.second)) + "\n" ==
          output(fmt::format(
              "printf '%s\\n' h.10.attn.weight aaa baac x=y | sed -E 's/{}/{}/g' | paste -sd ' '",
              rule.first, rule.second)));
  }
  CHECK(renamed({"l7"}, R"(--rename '(\d)=${1}0$1$&$$\\')") == R"(l7077$\)");
  CHECK(renamed({"ab", "ac"}, "--rename 'a(?=b)=x'") == "xb ac");
  CHECK(renamed({"ab", "cb"}, "--rename '(?<=a)b=x'") == "ax cb");
  CHECK(renamed({"x=y"}, R"(--rename '\==-')") == "x-y");
  CHECK(renamed({"é"}, "--rename 'x*=-'") == "-é-");
}

TEST_CASE_FIXTURE(Edits, "a rule matches characters, and bytes where there are no characters") {
  CHECK(renamed({"éa"}, "--rename '^.=x'") == "xa");
  CHECK(renamed({"层ü"}, R"(--rename '[\u4e00-\u9fff]=layer.' --rename '[äü]=u')") == "layer.u");
  CHECK(renamed({"é"}, R"(--rename '\xc3\xa9=e')") == "e");
  const auto changed = [](const std::string& pattern, std::string name) {
    regex_rule(pattern, "_")(name);
    return name;
  };
  CHECK(changed("^.*$", "a\xff!") == "_");
  CHECK(changed(R"(\xe9)", "caf\xe9") == "caf_");
  // Where ECMAScript differs from Perl.
  CHECK(changed("a$", "a\n") == "a\n");
  CHECK(changed("a.", "a\r") == "a\r");
  CHECK(changed("a[^]", "a\n") == "_");
  CHECK(changed(R"(\v)", "\n\v") == "\n_");
}

TEST_CASE_FIXTURE(Edits, "a malformed rule is refused") {
  write("in.safetensors", file_of({"é"}));
  refuses_rule("--rename a", {"REGEX=TEXT"});
  refuses_rule("--rename =a", {"REGEX=TEXT"});
  refuses_rule("--rename '*.weight=w'", {"*.weight", "no regular expression"});
  refuses_rule("--rename '[a=w'", {"no regular expression"});
  refuses_rule(R"(--rename '\Aa=w')", {"unknown escape"});
  refuses_rule("--rename '(a)=$10'", {"group 10", "1 group", "${1}"});
  refuses_rule(R"(--rename '(a)=\g<1>')", {"stray"});
  refuses_rule(R"(--rename '^\xc3=x')", {"in.safetensors", "UTF-8"});
  refuses_rule("--strip-prefix ''", {"empty"});
  refuses_rule("--set-metadata key", {"KEY=VALUE"});
}

TEST_CASE_FIXTURE(Edits, "the longest name neither crashes nor hangs a rule") {
  const std::string name(4096, 'a');
  CHECK(renamed({name}, "--rename '^(.*)a$=b$1'") == "b" + name.substr(1));
  refuses_rule("--rename '^=x'", {"in.safetensors", "4096"});
  refuses_rule("--rename '" + std::string(200, '(') + "a" + std::string(200, ')') + "*=x'",
               {"too costly"});
  write("in.safetensors", file_of({name.substr(0, 60) + "-b"}));
  refuses_rule("--rename '(a|aa)+b=x'", {"too costly"});
}

TEST_CASE_FIXTURE(Edits, "a collision fails before anything is written") {
  write("in.safetensors", file_of({"module.w", "w"}));
  refuses_rule("--strip-prefix module.", {"in.safetensors", "'module.w'", "'w'", "--exclude"});
  CHECK(run("tensorctl convert in.safetensors --strip-prefix module.").out.empty());
  write("a.safetensors", file_of({"a"}));
  write("b.safetensors", file_of({"b"}));
  refuses("tensorctl convert a.safetensors b.safetensors --rename b=a -o o.npz", {"'a'", "'b'"});
  refuses(
      "(tensorctl convert a.safetensors; tensorctl convert b.safetensors) | "
      "tensorctl convert --rename a=b -o o.tensor",
      {"'a'", "'b'"});
  // Only the final names count.
  CHECK(renamed({"a", "b"}, "--rename a=t --rename b=a --rename t=b") == "b a");
}

TEST_CASE_FIXTURE(Edits, "a rule that matches nothing gets a note") {
  write("in.safetensors", file_of({"a"}));
  const Result result =
      run("tensorctl convert in.safetensors --rename a=a --strip-prefix module. -o o.tensor");
  CHECK(result.status == 0);
  CHECK(result.err ==
        "tensorctl: note: --strip-prefix 'module.' matches no name, after the rules before it\n");
}

TEST_CASE("an alias follows the tensor that it is tied to") {
  std::vector<Tensor> tensors = {tensor_of("uint8", {1}, "x", "m.embed"),
                                 tensor_of("uint8", {1}, "x", "head")};
  tensors[1].source = std::make_shared<Origin>(Origin{.alias_of = "m.embed"});
  const Tensor before = tensors[1];
  Renaming renaming;
  renaming.add(prefix_rule("m."));
  FormerNames former;
  renaming.apply(tensors, former);
  CHECK(tensors[0].name == "embed");
  CHECK(tensors[1].origin().alias_of.value() == "embed");
  CHECK(before.origin().alias_of.value() == "m.embed");
}

TEST_CASE_FIXTURE(Edits, "--rename mends the names that a format refuses") {
  write("odd", short_form(R"("name":"__metadata__","dtype":"u8","shape":[])", "x"));
  refuses("tensorctl convert odd -o o.safetensors", {"--rename"});
  output("tensorctl convert odd --rename '.*=../up' -o o.safetensors");
  refuses("tensorctl convert o.safetensors -o o.npz", {"../up", "--rename"});
  output("tensorctl convert o.safetensors --strip-prefix ../ -o o.npz");
  check_contains(read("o.npz"), {"up.npy"});
}

TEST_CASE_FIXTURE(Edits, "with --out-dir, rules see the names in each file") {
  write("d/unet/w.safetensors", file_of({"module.w"}));
  write("d/vae/w.safetensors", file_of({"w"}));
  output("tensorctl convert d --strip-prefix module. --out-dir o");
  CHECK(output("tensorctl inspect o --json | jq -r .name") == "unet/w\nvae/w\n");
}

TEST_CASE_FIXTURE(Edits, "--set-metadata, and the metadata of merged inputs") {
  write("a.safetensors", file_of({"a"}, R"({"x":"1","y":"2"})"));
  write("b.safetensors", file_of({"b"}, R"({"x":"3","z":"4"})"));
  const std::string shown = " | head -n1 | jq -c .metadata";
  CHECK(output("tensorctl convert a.safetensors b.safetensors" + shown) ==
        "{\"x\":\"1\",\"y\":\"2\",\"z\":\"4\"}\n");
  CHECK(output("tensorctl convert a.safetensors b.safetensors --set-metadata x=old --set-metadata "
               "z=a=b --set-metadata x=" +
               shown) == "{\"x\":\"\",\"y\":\"2\",\"z\":\"a=b\"}\n");
  refuses("tensorctl convert a.safetensors --set-metadata k=v -o o.npy", {"o.npy", "no metadata"});
  refuses("tensorctl convert a.safetensors a.safetensors --rename a=c -o o.tensor", {"twice"});
}

TEST_CASE_FIXTURE(Edits, "--dry-run shows the edits") {
  write("in.safetensors", file_of({"a", "b"}));
  CHECK(output("tensorctl convert in.safetensors --rename a=c --set-metadata k=v --dry-run -o o.pt")
            .starts_with("rename a -> c\nset k = v\nwrite 2 tensors to o.pt"));
  CHECK(files() == "in.safetensors");
}

}  // namespace
}  // namespace tensorctl::test
