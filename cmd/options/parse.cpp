#include "options/parse.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <map>
#include <set>

#include "commands/registry.h"
#include "tensorctl/model.h"
#include "tensorctl/remote.h"
#include "tensorctl/tensor.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

// No argument can hold it. It keeps CLI11 from taking a word for an option, or [a,b] for two words.
constexpr char kGuard = '\0';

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

void add_command(CLI::App& app, const Command& command, const OptionGroup& general) {
  CLI::App& sub = *app.add_subcommand(command.name, command.summary)->group("Commands");
  sub.get_help_ptr()->group(general.title);
  if (!command.operands.empty()) {
    sub.add_option("INPUT", command.operands)
        ->expected(0, CLI::detail::expected_max_vector_size)
        ->allow_extra_args();
  }
  for (const OptionGroup& group : command.groups) add_options(sub, group);
  add_options(sub, general);
  sub.footer(command.details + (command.details.empty() ? "" : "\n") +
             examples_text(command.examples));
}

// The options that were typed, with their values, in order.
using Uses = std::vector<std::pair<const Option*, std::string>>;

void collect(const CLI::App& app, const std::vector<OptionGroup>& groups, Uses& uses,
             Operands& operands) {
  std::map<std::string, const Option*> by_key;
  for (const OptionGroup& group : groups) {
    for (const Option& option : group.options) by_key[option.key()] = &option;
  }
  std::map<const CLI::Option*, size_t> seen;
  for (const CLI::Option* typed : app.parse_order()) {
    if (typed->get_lnames().empty()) {
      // There is an entry for each operand, and each has them all.
      if (operands.empty()) operands = typed->results();
      continue;
    }
    const Option* option = by_key.at("--" + typed->get_lnames()[0]);
    uses.emplace_back(option, option->value.empty() ? "" : typed->results().at(seen[typed]++));
  }
}

void store(const Uses& uses) {
  std::set<std::string> given;
  for (const auto& [option, text] : uses) {
    const bool is_new = given.insert(option->key()).second;
    if (!is_new && !option->value.empty() && !option->repeats)
      fail_usage(option->key() + " is given twice; keep one");
  }
  for (const auto& [option, text] : uses) {
    for (const std::string& other : option->excluded) {
      if (given.contains(other)) fail_together(option->key(), other);
    }
    if (!option->needed.empty() && !given.contains(option->needed)) {
      fail_usage(fmt::format("{} goes with {}; give that too", option->key(), option->needed));
    }
  }
  for (const auto& [option, text] : uses) option->store(text);
}

// Throws if a word that was not understood is near a command or an option.
void suggest_for_slip(const CLI::App& app, const CLI::App* command) {
  const std::vector<std::string> extras = app.remaining(true);
  if (extras.empty()) return;
  const std::string word = extras[0].substr(0, extras[0].find('='));
  std::vector<std::string> choices;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : (command != nullptr ? command : &app)->get_options()) {
      for (const std::string& name : option->get_lnames()) choices.push_back("--" + name);
    }
  } else if (command == nullptr) {
    for (const CLI::App* sub : app.get_subcommands({})) choices.push_back(sub->get_name());
  }
  if (const std::string near = nearest_word(word, choices); !near.empty()) {
    fail_usage(fmt::format("there is no {} '{}'; did you mean {}?",
                           word[0] == '-' ? "option" : "command", word, near));
  }
}

// For URL, NAME=URL and URL::GLOB. No message can then show a signature or a password.
std::string without_secrets(const std::string& word) {
  const size_t start = is_remote(word) ? 0 : word.find('=') + 1;
  if (!is_remote(word.substr(start))) return word;
  const PathAndGlob named = split_path_and_glob(word.substr(start));
  return word.substr(0, start) + public_name(named.path) + (named.glob ? "::" + *named.glob : "");
}

// Whether `word` starts with a minus, and is none of the command's options.
bool only_looks_like_option(std::string_view word, const Command& command) {
  if (word.size() < 2 || word[0] != '-' || word[1] == '-') return false;
  std::string letters = "hq";
  for (const OptionGroup& group : command.groups) {
    for (const Option& option : group.options) {
      if (option.names[1] != '-') letters += option.names[1];
    }
  }
  return word.find_first_not_of(letters, 1) != word.npos;
}

}  // namespace

Invocation parse(int argc, const char* const* argv) {
  Invocation invocation;
  const OptionGroup general = general_options(invocation.general);
  std::vector<Command> commands = commands_for(argc > 1 ? argv[1] : "");
  CLI::App app(std::string(kSummary) + ".", "tensorctl");
  app.formatter(std::make_shared<PlainFormatter>());
  app.set_help_flag("-h,--help", "Print this help")->group(general.title);
  app.set_version_flag(
         "--version",
         [] { return fmt::format("tensorctl {} (SIMD: {})", TENSORCTL_VERSION, simd_target()); },
         "Print the version")
      ->group(general.title);
  add_options(app, general);
  app.require_subcommand(0, 1);
  for (const Command& command : commands) add_command(app, command, general);
  app.footer("'tensorctl COMMAND --help' lists a command's options.\n\n" +
             examples_text(general_examples()));

  const auto chosen = [&] {
    return app.get_subcommands().empty() ? nullptr : app.get_subcommands()[0];
  };
  std::vector<std::string> words(argv + 1, argv + argc);
  if (argc > 2 && commands[0].starts_with_text && only_looks_like_option(words[1], commands[0]))
    words[1].insert(0, 1, kGuard);
  bool is_text_value = false;
  for (std::string& word : words) {
    // A URL that is to be stored or matched as text stays as it is.
    const bool takes_text =
        word.substr(0, word.find('=')) == "--set-metadata" || word.starts_with("--rename");
    if (!takes_text && !is_text_value) word = without_secrets(word);
    is_text_value = takes_text && word.find('=') == word.npos;
    if (word.starts_with('[') && word.ends_with(']')) word += kGuard;
  }
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return {.text = chosen() != nullptr ? chosen()->help("tensorctl") : app.help()};
  } catch (const CLI::CallForVersion& version) {
    return {.text = std::string(version.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    suggest_for_slip(app, chosen());
    fail_usage(fmt::format("{}; see 'tensorctl {}--help'", error.what(),
                           chosen() != nullptr ? chosen()->get_name() + " " : ""));
  }
  for (Command& command : commands) {
    if (chosen() == nullptr || chosen()->get_name() != command.name) continue;
    command.groups.push_back(general);
    Uses uses;
    collect(app, command.groups, uses, invocation.operands);
    collect(*chosen(), command.groups, uses, invocation.operands);
    for (auto& use : uses) std::erase(use.second, kGuard);
    for (std::string& operand : invocation.operands) std::erase(operand, kGuard);
    store(uses);
    invocation.run = command.run;
    return invocation;
  }
  fail_usage("a command is needed, such as inspect or convert; see 'tensorctl --help'");
}

}  // namespace tensorctl::cmd
