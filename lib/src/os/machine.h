// How much of the machine this process may use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tensorctl {

inline constexpr size_t kHugePage = 2 << 20;

// The CPUs that it may run on, or fewer if a cgroup's quota allows less time than those have.
int available_cpus();

// Bytes of RAM.
int64_t physical_memory();

// Differs in the child of a fork.
int process_id();

// Aligned to a cache line at least. It is in huge pages as far as it fills them, since first
// touching small ones takes longer than most of what is then written to them.
std::shared_ptr<uint8_t> new_memory(size_t size);

// It does nothing for less than one such page.
void ask_for_huge_pages(uint8_t* start, size_t size);

}  // namespace tensorctl
