// How much of the machine this process may use.
#pragma once

namespace tensorctl {

// The CPUs that it may run on, or fewer if a cgroup's quota allows less time than those have.
int available_cpus();

}  // namespace tensorctl
