// The library's settings in the words of the command line.
#pragma once

#include "tensorctl/error.h"

namespace tensorctl::cmd {

// "--in-format raw" for ReadOptions::format with the value "raw".
std::string flag_for(const Remedy& remedy);

inline Error in_flags(const Error& error) { return error.reworded(flag_for); }

}  // namespace tensorctl::cmd
