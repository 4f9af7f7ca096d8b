// The examples in the help and in the docs work as they are written.
#include <filesystem>
#include <sstream>
#include <utility>

#include "support/sandbox.h"
#include "tensorctl/tensorctl.h"

namespace tensorctl::test {
namespace {

// The indented lines that follow `heading`.
std::vector<std::string> section(const std::string& help, const std::string& heading) {
  std::vector<std::string> lines;
  std::istringstream rest(help.substr(help.find(heading + ":\n") + heading.size() + 2));
  for (std::string line; std::getline(rest, line) && line.starts_with("  ");) {
    lines.push_back(line.substr(2));
  }
  return lines;
}

struct Samples : Sandbox {
  Samples() { output("\"$SOURCE/scripts/make-samples\" ."); }
};

TEST_CASE("every command's help ends with examples that work") {
  std::vector<std::string> commands = section(Sandbox().output("tensorctl --help"), "Commands");
  CHECK(commands.size() >= 8);
  commands.emplace_back();
  for (const std::string& line : commands) {
    const Samples box;
    const std::string help = box.output("tensorctl " + line.substr(0, line.find(' ')) + " --help");
    const std::vector<std::string> examples = section(help, "Examples");
    REQUIRE(examples.size() >= 2);
    CHECK(help.ends_with(examples.back() + "\n"));
    for (const std::string& example : examples) box.output(example);
  }
}

TEST_CASE_FIXTURE(Sandbox, "the completions, the man page and the manual have every command") {
  const std::string bash = output("tensorctl completions bash");
  const std::string zsh = output("tensorctl completions zsh");
  const std::string fish = output("tensorctl completions fish");
  const std::string man = output(R"(tensorctl manual | sed 's/\\-/-/g')");
  const std::string manual = output(R"(grep '^|' "$SOURCE/docs/commands.md")");
  for (const std::string& line : section(output("tensorctl --help"), "Commands")) {
    const std::string name = line.substr(0, line.find(' '));
    check_contains(bash, {"\n  " + name + ")\n"});
    check_contains(zsh, {"\"" + name + ":", "\n  " + name + ") _arguments"});
    check_contains(fish, {" -a " + name + " -d ", "__fish_seen_subcommand_from " + name + "'"});
    check_contains(man, {"\n.SS " + name + "\n"});
    check_contains(manual, {"`" + name + "`"});
  }
}

// tests/interop/test_manual.py checks that docs/library.md has this very text.
void whole_model_example() {
  ModelOutput output{.path = "llama-bf16/"};
  output.write.model_folder = ModelFolderOptions{.max_shard_bytes = parse_size("5GB")};
  convert_model({.paths = {"llama-fp8"}, .dequantize = DequantizeOptions{}},
                {.cast = {parse_dtype("bfloat16")}}, output);
}

TEST_CASE_FIXTURE(Samples, "the library's example for whole models does what convert does") {
  output("tensorctl convert model.safetensors --quantize fp8 -o llama-fp8/");
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(path(""));
  CHECK_NOTHROW(whole_model_example());
  std::filesystem::current_path(before);
  output("tensorctl convert llama-fp8 --dequantize --dtype bf16 -o same/; diff -r same llama-bf16");
}

// In a "console" block, a line that starts with "$ " is run, and the lines after it are all that
// it prints.
TEST_CASE("the docs' console blocks show real output") {
  std::istringstream pages(Sandbox().output("cd \"$SOURCE\"; ls README.md docs/*.md"));
  int commands = 0;
  for (std::string page; std::getline(pages, page);) {
    const Samples box;
    std::istringstream text(read_project_file(page));
    std::string command;
    std::string expected;
    bool inside = false;
    for (std::string line; std::getline(text, line);) {
      if (!command.empty() && (line.starts_with("$ ") || line == "```")) {
        INFO(page, ": ", command);
        CHECK(box.output("exec 2>&1; " + std::exchange(command, "")) ==
              std::exchange(expected, ""));
        ++commands;
      }
      if (line.starts_with("```")) {
        inside = line == "```console";
      } else if (inside && line.starts_with("$ ")) {
        command = line.substr(2);
      } else if (inside) {
        expected += line + "\n";
      }
    }
  }
  CHECK(commands >= 10);
}

}  // namespace
}  // namespace tensorctl::test
