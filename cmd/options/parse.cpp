#include "options/parse.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <map>

#include "commands/registry.h"
#include "tensorctl/tensor.h"

namespace tensorctl::cmd {
namespace {

// Shows "--name VALUE" and none of the library's own annotations.
class PlainFormatter final : public CLI::Formatter {
 public:
  PlainFormatter() { column_width(28); }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_name().empty() ? "" : " " + option->get_type_name();
  }
};

void add_options(CLI::App& app, const OptionGroup& group) {
  for (const Option& option : group.options) {
    CLI::Option* added = option.value.empty()
                             ? app.add_flag(option.names, option.help)->disable_flag_override()
                             : app.add_option(option.names, option.help)->type_name(option.value);
    // Otherwise an option swallows the files after it, and a glob such as [ab] loses its brackets.
    added->allow_extra_args(false)->group(group.title);
    added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
}

std::string examples_text(const std::vector<std::string>& examples) {
  std::string text = "Examples:";
  for (const std::string& example : examples) text += "\n  " + example;
  return text;
}

void add_command(CLI::App& app, const Command& command) {
  CLI::App& sub = *app.add_subcommand(command.name, command.summary)->group("Commands");
  sub.get_help_ptr()->group(general_options().title);
  if (!command.operands.empty()) {
    sub.add_option("INPUT", command.operands)
        ->expected(0, CLI::detail::expected_max_vector_size)
        ->allow_extra_args();
  }
  for (const OptionGroup& group : command.groups) add_options(sub, group);
  add_options(sub, general_options());
  sub.footer(examples_text(command.examples));
}

bool repeats(const Command& command, const std::string& key) {
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) {
      if (option.names.ends_with(key)) return option.repeats;
    }
  }
  return false;
}

void collect(const CLI::App& app, const Command& command, Arguments& arguments) {
  std::map<const CLI::Option*, size_t> seen;
  for (const CLI::Option* option : app.parse_order()) {
    if (option->get_lnames().empty()) {
      // There is an entry for each operand, and each has them all.
      if (arguments.operands.empty()) arguments.operands = option->results();
      continue;
    }
    const std::string key = "--" + option->get_lnames()[0];
    const bool is_flag = option->get_type_name().empty();
    if (!is_flag && arguments.has(key) && !repeats(command, key)) {
      fail_usage(key + " is given twice; keep one");
    }
    arguments.options.emplace_back(key, is_flag ? "" : option->results().at(seen[option]++));
  }
}

}  // namespace

Invocation parse(int argc, const char* const* argv) {
  const std::vector<Command>& commands = all_commands();
  CLI::App app(std::string(kSummary) + ".", "tensorctl");
  app.formatter(std::make_shared<PlainFormatter>());
  app.set_help_flag("-h,--help", "Print this help")->group(general_options().title);
  app.set_version_flag(
         "--version",
         [] { return fmt::format("tensorctl {} (SIMD: {})", TENSORCTL_VERSION, simd_target()); },
         "Print the version")
      ->group(general_options().title);
  add_options(app, general_options());
  app.require_subcommand(0, 1);
  for (const Command& command : commands) add_command(app, command);
  app.footer("'tensorctl COMMAND --help' lists a command's options.\n\n" +
             examples_text(general_examples()));

  const auto chosen = [&] {
    return app.get_subcommands().empty() ? nullptr : app.get_subcommands()[0];
  };
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return {.text = chosen() != nullptr ? chosen()->help("tensorctl") : app.help()};
  } catch (const CLI::CallForVersion& version) {
    return {.text = std::string(version.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    fail_usage(fmt::format("{}; see 'tensorctl {}--help'", error.what(),
                           chosen() != nullptr ? chosen()->get_name() + " " : ""));
  }
  for (const Command& command : commands) {
    if (chosen() == nullptr || chosen()->get_name() != command.name) continue;
    Invocation invocation{&command};
    collect(app, command, invocation.arguments);
    collect(*chosen(), command, invocation.arguments);
    return invocation;
  }
  fail_usage("a command is needed, such as inspect or convert; see 'tensorctl --help'");
}

}  // namespace tensorctl::cmd
