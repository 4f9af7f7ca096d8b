// One fuzz target for each parser of ours. libFuzzer drives them, and the tests replay them.
#pragma once

#include <string>
#include <vector>

#include "fuzz/seeds.h"

namespace tensorctl::fuzz {

struct Target {
  std::string name;
  // Returns whether the input was accepted. A broken rule throws something other than Error.
  bool (*run)(const std::string& input);
  // Each is accepted.
  Seeds (*seeds)();
  // How the paths of the files whose lines are counted begin, with spaces between.
  std::string parsers;
  // Files in dictionaries/, less their extension, with spaces between.
  std::string dictionaries;
  // See repairs.h. May be null.
  void (*repair)(std::string& input) = nullptr;
};

// Those of all the files below.
const std::vector<Target>& all_targets();

std::vector<Target> argument_targets();
std::vector<Target> array_targets();
std::vector<Target> checkpoint_targets();
std::vector<Target> edge_targets();
std::vector<Target> quantization_targets();
std::vector<Target> remote_targets();
std::vector<Target> version_targets();

}  // namespace tensorctl::fuzz
