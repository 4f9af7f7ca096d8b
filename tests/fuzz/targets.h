// One fuzz target for each parser of ours. libFuzzer drives them, and the tests replay them.
#pragma once

#include <string>
#include <vector>

namespace tensorctl::fuzz {

struct Target {
  std::string name;
  // Returns whether the input was accepted. A broken rule throws something other than Error.
  bool (*run)(const std::string& input);
  // Each is accepted.
  std::vector<std::string> (*seeds)();
};

const std::vector<Target>& all_targets();

}  // namespace tensorctl::fuzz
