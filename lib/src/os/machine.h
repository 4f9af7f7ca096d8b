// How much of the machine this process may use.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorctl {

// The CPUs that it may run on, or fewer if a cgroup's quota allows less time than those have.
int available_cpus();

// Bytes of RAM.
int64_t physical_memory();

// It does nothing for less than one such page.
void ask_for_huge_pages(uint8_t* start, size_t size);

}  // namespace tensorctl
