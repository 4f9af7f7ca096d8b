// From argv to a command and its arguments.
#pragma once

#include "options/command.h"

namespace tensorctl::cmd {

struct Invocation {
  Runner run;  // empty if `text` (the help or the version) is all there is
  Operands operands;
  GeneralArgs general;
  std::string text;
};

Invocation parse(int argc, const char* const* argv);

}  // namespace tensorctl::cmd
