// Subcommands as data. Only parse.cpp knows the command-line library, which is slow to compile.
#pragma once

#include <memory>

#include "options/option.h"

namespace tensorctl::cmd {

inline constexpr int kDone = 0;
inline constexpr int kAnswerIsNo = 1;
inline constexpr int kTrouble = 2;

class Console;
using Operands = std::vector<std::string>;
using Runner = std::function<int(const Operands& operands, Console& console)>;

struct Command {
  std::string summary;
  std::string operands;  // help for the positional arguments; empty if it takes none
  std::vector<OptionGroup> groups;
  std::vector<std::string> examples;  // the tests run them on the files of scripts/make-samples
  Runner run;
  std::string name;     // set by the registry
  std::string details;  // lines for the help, between the options and the examples
  // Its first argument may start with a minus, as an expression does.
  bool starts_with_text = false;
};

// It owns `args`, to whose fields the command's options are bound.
template <typename Args>
Runner runner(std::shared_ptr<Args> args, int (*run)(const Args&, const Operands&, Console&)) {
  return [args = std::move(args), run](const Operands& operands, Console& console) {
    return run(*args, operands, console);
  };
}

// Those that every command takes.
struct GeneralArgs {
  bool quiet = false;
  std::int64_t threads = 0;
};

inline OptionGroup general_options(GeneralArgs& args) {
  return {"General",
          {flag("-q,--quiet", "Print no notes and no progress", args.quiet),
           integer_option("--threads", "N", "Default: the CPUs that it may use", args.threads, 1)}};
}

}  // namespace tensorctl::cmd
