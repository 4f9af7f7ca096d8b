// Scripts that complete commands, options and their values in bash, zsh and fish.
#include <fmt/format.h>

#include <array>

#include "commands/registry.h"
#include "report/console.h"
#include "tensorctl/files.h"

namespace tensorctl::cmd {
namespace {

const std::vector<std::string>& shells() {
  static const std::vector<std::string> names = {"bash", "zsh", "fish"};
  return names;
}

// What may be typed at some place. With none of the three, nothing is offered.
struct Offer {
  std::string words;  // separated by spaces; none needs quoting
  bool files = false;
  bool folders = false;
};

Offer offer_for(const Option& option) {
  std::vector<std::string> words = option.choices;
  if (option.value == "DTYPE") {
    for (const DTypeSummary& summary : list_dtypes()) words.push_back(summary.dtype.name());
  } else if (option.value == "LAYOUT") {
    for (const LayoutSummary& summary : list_layouts()) words.push_back(summary.name);
    words.insert(words.end(), {"nchw", "nhwc", "nChw8c", "nChw16c"});
  } else if (option.value == "FORMAT") {
    for (const FormatSummary& format : list_formats()) {
      if (option.names == "--in-format" ? format.readable : format.writable)
        words.push_back(format.name);
    }
  }
  return {fmt::format("{}", fmt::join(words, " ")),
          option.value == "PATH" || option.value == "LIST", option.value == "DIR"};
}

Offer offer_for(const Command& command) {
  if (command.name == "completions") return {fmt::format("{}", fmt::join(shells(), " "))};
  return {.files = !command.operands.empty()};
}

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options;
  for (const OptionGroup& group : command.groups) {
    options.insert(options.end(), group.options.begin(), group.options.end());
  }
  GeneralArgs unused;
  for (Option& option : general_options(unused).options) options.push_back(std::move(option));
  options.push_back({"-h,--help", "", "Print the help"});
  return options;
}

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) {
    if (special.find(c) != special.npos) out += '\\';
    out += c;
  }
  return out;
}

// As one word for bash or zsh.
std::string shell_word(std::string_view text) {
  return '"' + with_backslashes(text, "\"$`\\") + '"';
}

std::string bash_action(const Offer& offer) {
  if (offer.files || offer.folders) {
    return offer.files ? "compopt -o default" : "compopt -o dirnames";
  }
  return "words=" + shell_word(offer.words);
}

// Bash makes a word of the = in --name=value, and that is stepped over.
constexpr std::string_view kBashScript = R"sh(# bash completion for tensorctl
_tensorctl() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local command="" options="--help --version" words="" i
  if [[ $current == = ]]; then
    current=""
  elif [[ $previous == = ]]; then
    previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
  for ((i = 1; i < COMP_CWORD; i++)); do
    if [[ ${{COMP_WORDS[i]}} == [a-z]* ]]; then
      command=${{COMP_WORDS[i]}}
      break
    fi
  done
  case $command in
  "") words={} ;;
{}  esac
  [[ $current == -* ]] && words=$options
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -F _tensorctl tensorctl
)sh";

std::string bash_script() {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : all_commands()) {
    names.push_back(command.name);
    std::vector<std::string> spellings;
    std::string values;
    for (const Option& option : options_of(command)) {
      const std::vector<std::string> own = split_commas(option.names);
      spellings.insert(spellings.end(), own.begin(), own.end());
      if (option.value.empty()) continue;
      values +=
          fmt::format("    {}) {} ;;\n", fmt::join(own, " | "), bash_action(offer_for(option)));
    }
    cases += fmt::format(
        "  {})\n    options=\"{}\"\n    case $previous in\n{}    *) {} ;;\n    esac\n    ;;\n",
        command.name, fmt::join(spellings, " "), values, bash_action(offer_for(command)));
  }
  return fmt::format(kBashScript, fmt::format("\"{}\"", fmt::join(names, " ")), cases);
}

std::string zsh_action(const Offer& offer) {
  if (offer.files || offer.folders) return offer.files ? "_files" : "_files -/";
  return offer.words.empty() ? " " : "(" + offer.words + ")";
}

// It works both from a folder in $fpath and when it is sourced.
constexpr std::string_view kZshScript = R"sh(#compdef tensorctl
_tensorctl() {{
  local context state state_descr line
  local -A opt_args
  local -a commands=({}
  )
  _arguments '(- *)'{{-h,--help}}'[Print the help]' '(- *)--version[Print the version]' \
    '1:command:->command' '*::argument:->argument' && return
  [[ $state == command ]] && {{ _describe command commands; return }}
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _tensorctl ]]; then _tensorctl "$@"; else compdef _tensorctl tensorctl; fi
)sh";

std::string zsh_script() {
  std::string names;
  std::string cases;
  for (const Command& command : all_commands()) {
    names += "\n    " + shell_word(command.name + ":" + command.summary);
    cases += "  " + command.name + ") _arguments -s";
    for (const Option& option : options_of(command)) {
      for (const std::string& name : split_commas(option.names)) {
        const bool takes = !option.value.empty();
        const std::string joint = !takes ? "" : name.starts_with("--") ? "=" : "+";
        const std::string value =
            takes ? ":" + option.value + ":" + zsh_action(offer_for(option)) : "";
        cases += " \\\n    " +
                 shell_word(fmt::format("{}{}{}[{}]{}", option.repeats ? "*" : "", name, joint,
                                        with_backslashes(option.help, "[]:\\"), value));
      }
    }
    cases += " \\\n    " + shell_word("*:input:" + zsh_action(offer_for(command))) + " ;;\n";
  }
  return fmt::format(kZshScript, names, cases);
}

std::string fish_word(std::string_view text) { return "'" + with_backslashes(text, "'\\") + "'"; }

std::string fish_action(const Offer& offer) {
  if (offer.files) return " -F";
  return " -f -a " + fish_word(offer.folders ? "(__fish_complete_directories)" : offer.words);
}

std::string fish_script() {
  const std::string first = "complete -c tensorctl -n __fish_use_subcommand";
  std::string script =
      "# fish completion for tensorctl\n" + first + " -l version -d 'Print the version'\n";
  for (const Command& command : all_commands()) {
    script += fmt::format("{} -f -a {} -d {}\n", first, command.name, fish_word(command.summary));
    const std::string head =
        "complete -c tensorctl -n '__fish_seen_subcommand_from " + command.name + "'";
    // Files are what fish offers unless it is told otherwise.
    if (const Offer offer = offer_for(command); !offer.files)
      script += head + fish_action(offer) + "\n";
    for (const Option& option : options_of(command)) {
      script += head;
      for (const std::string& name : split_commas(option.names)) {
        script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      }
      if (!option.value.empty()) script += " -r" + fish_action(offer_for(option));
      script += " -d " + fish_word(option.help) + "\n";
    }
  }
  return script;
}

int run_completions(const Operands& operands, Console& console) {
  if (operands.size() != 1) fail_usage("completions needs one shell: bash, zsh or fish");
  constexpr std::array kScripts = {bash_script, zsh_script, fish_script};
  console.print(kScripts.at(choose("completions", operands[0], shells()))());
  return kDone;
}

}  // namespace

Command completions_command() {
  return {"Print a completion script for a shell",
          "bash, zsh or fish",
          {},
          {"source <(tensorctl completions bash)", "tensorctl completions zsh > _tensorctl",
           "tensorctl completions fish > tensorctl.fish"},
          run_completions};
}

}  // namespace tensorctl::cmd
