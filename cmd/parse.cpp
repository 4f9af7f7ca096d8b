#include "parse.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <map>

#include "tensorctl/context.h"

namespace tensorctl::cmd {
namespace {

const OptionGroup& general_options() {
  static const OptionGroup group = {"General",
                                    {{"-q,--quiet", "", "Print no notes and no progress"},
                                     {"--threads", "N", "Default: the CPUs that it may use"}}};
  return group;
}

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
  std::string footer = "Examples:";
  for (const std::string& example : command.examples) footer += "\n  " + example;
  sub.footer(footer);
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
      arguments.operands = option->results();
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

Invocation parse(const std::vector<Command>& commands, int argc, const char* const* argv) {
  CLI::App app("Inspect, repack, convert, group and search tensor files.", "tensorctl");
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
  app.footer(
      "'tensorctl COMMAND --help' lists a command's options.\n\nExamples:\n"
      "  tensorctl inspect model.safetensors\n"
      "  tensorctl repack x.npy --to nChw8c | tensorctl convert --dtype bf16 | tensorctl nonzero");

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
