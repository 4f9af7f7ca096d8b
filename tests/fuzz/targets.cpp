#include "fuzz/targets.h"

namespace tensorctl::fuzz {

const std::vector<Target>& all_targets() {
  static const std::vector<Target> targets = [] {
    std::vector<Target> all;
    for (const std::vector<Target>& some :
         {array_targets(), checkpoint_targets(), version_targets(), quantization_targets(),
          edge_targets(), argument_targets(), remote_targets()})
      all.insert(all.end(), some.begin(), some.end());
    return all;
  }();
  return targets;
}

}  // namespace tensorctl::fuzz
