// The completion scripts in the real shells, and the man page in a real formatter.
#include <sstream>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Completions : Sandbox {
  Completions() { write("weights.npy", ""); }

  // `line` ends with the word that is being completed.
  void check_offers(const std::function<std::string(const std::string& line)>& offers) const {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"rep", "repack"},
        {"convert --overf", "--overflow"},
        {"convert --overflow sat", "saturate"},
        {"convert x --dtype bfl", "bfloat16"},
        {"repack --to channels-l", "channels-last"},
        {"convert --format safe", "safetensors"},
        {"convert --format gg", "gguf"},
        {"plot --reduce abs", "absmax"},
        {"completions f", "fish"},
        {"inspect wei", "weights.npy"},
        {"convert -o wei", "weights.npy"}};
    for (const auto& [line, word] : cases) check_contains(offers(line), {word});
    CHECK(offers("convert --format tfl").find("tflite") == std::string::npos);
    CHECK(offers("inspect --overf").find("--overflow") == std::string::npos);
  }
};

TEST_CASE_FIXTURE(Completions, "bash") {
  // compopt works only within a real completion, so here it does what readline then would.
  check_offers([&](const std::string& line) {
    return output(
        "source <(tensorctl completions bash); compopt() { compgen -f -- \"$current\"; }; "
        "COMP_WORDS=(tensorctl " +
        line +
        "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); "
        "_tensorctl || true; echo \"${COMPREPLY[@]}\"");
  });
}

TEST_CASE_FIXTURE(Completions, "fish") {
  check_offers([&](const std::string& line) {
    return output(
        "HOME=$PWD fish --no-config -c 'tensorctl completions fish | source; complete -C "
        "\"tensorctl " +
        line + "\"'");
  });
}

TEST_CASE_FIXTURE(Completions, "zsh") {
  output("mkdir functions; tensorctl completions zsh > functions/_tensorctl");
  write(".zshrc", R"sh(fpath=($PWD/functions $fpath); autoload compinit; compinit -u
tensorctl() { print -r -- "$@" > line; exit }
PS1=ready)sh");
  // Types the line, a tab and a return into a shell on a terminal of its own.
  write("type", R"sh(zmodload zsh/zpty; zpty shell ZDOTDIR=$PWD zsh -d -i
zpty -r shell seen '*ready*'; zpty -w shell "tensorctl $1"$'\t'; zpty -r shell > /dev/null; cat line)sh");
  check_offers(
      [&](const std::string& line) { return output("timeout 60 zsh -f type '" + line + "'"); });
}

TEST_CASE_FIXTURE(Sandbox, "the man page is valid, and has every option of the help") {
  const std::string page = output(
      "tensorctl manual > page; mandoc -T lint -W error page; mandoc -T ascii page | sed "
      "'s/.\\x08//g'");
  const std::string options = output(
      "for c in $(tensorctl --help | sed -n '/^Commands/,/^$/s/^  \\([a-z-]*\\) .*/\\1/p'); do "
      "tensorctl $c --help; done | grep -oe '--[a-z-]*' | sort -u");
  std::istringstream list(options);
  int count = 0;
  for (std::string option; list >> option; ++count) check_contains(page, {option});
  CHECK(count > 70);
  check_contains(page, {"--rename '^fc\\.=head.'", "EXIT STATUS"});
  refuses("tensorctl completions csh", {"bash, zsh, fish"});
}

}  // namespace
}  // namespace tensorctl::test
