// The examples in the help and in the docs work as they are written.
#include <sstream>
#include <utility>

#include "support/sandbox.h"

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
