#include "os/machine.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "core/checked.h"
#include "core/strings.h"
#include "os/descriptor.h"
#include "os/paths.h"
#include "tensorctl/error.h"

namespace tensorctl {
namespace {

// Empty if it cannot be read.
std::string kernel_file(const std::string& path) {
  constexpr size_t kLongest = 16 << 10;
  if (path_kind(path) != PathKind::kFile) return "";
  try {
    std::string text(kLongest, '\0');
    text.resize(Descriptor::open_for_reading(path).read_at(0, mutable_bytes_of(text)));
    return std::string(trim(text));
  } catch (const Error&) {
    return "";
  }
}

// `text` is "QUOTA PERIOD". Without a limit, the quota is "max" or -1.
std::optional<int64_t> cpus_in_quota(const std::string& text) {
  const std::vector<std::string_view> words = split(text, ' ');
  const int64_t quota = parse_integer(words.front()).value_or(0);
  const int64_t period = parse_integer(words.back()).value_or(0);
  if (words.size() != 2 || quota < 1 || period < 1) return {};
  return ceil_div(quota, period);
}

// `line` is "ID:CONTROLLERS:PATH", with no controllers in version 2. Each group above this one
// limits it too. In a container the path may be the host's, and only the top folder exists.
int64_t within_group(std::string_view line, int64_t cpus) {
  const std::vector<std::string_view> fields = split(line, ':');
  if (fields.size() < 3) return cpus;
  const std::vector<std::string_view> controllers = split(fields[1], ',');
  const bool is_unified = fields[1].empty();
  if (!is_unified && std::count(controllers.begin(), controllers.end(), "cpu") == 0) return cpus;
  std::string group(line.substr(fields[0].size() + fields[1].size() + 2));
  for (group = group == "/" ? "" : group;; group.resize(group.rfind('/'))) {
    const std::string folder = (is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") + group;
    const std::string quota = is_unified ? kernel_file(folder + "/cpu.max")
                                         : kernel_file(folder + "/cpu.cfs_quota_us") + " " +
                                               kernel_file(folder + "/cpu.cfs_period_us");
    cpus = std::min(cpus, cpus_in_quota(quota).value_or(cpus));
    if (group.find('/') == group.npos) return cpus;
  }
}

}  // namespace

int available_cpus() {
  cpu_set_t allowed;
  int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
  const std::string groups = kernel_file("/proc/self/cgroup");
  for (const std::string_view line : split(groups, '\n')) cpus = within_group(line, cpus);
  return static_cast<int>(std::max<int64_t>(1, cpus));
}

int64_t physical_memory() {
  static const int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return bytes;
}

int process_id() { return getpid(); }

std::shared_ptr<uint8_t> new_memory(size_t size) {
  void* start = nullptr;
  if (posix_memalign(&start, size >= kHugePage ? kHugePage : kCacheLine, size + 1) != 0)
    throw std::bad_alloc();
  ask_for_huge_pages(static_cast<uint8_t*>(start), size);
  return {static_cast<uint8_t*>(start), std::free};
}

void ask_for_huge_pages(uint8_t* start, size_t size) {
  const size_t lead = (0 - reinterpret_cast<uintptr_t>(start)) % sysconf(_SC_PAGESIZE);
  if (size >= kHugePage) madvise(start + lead, size - lead, MADV_HUGEPAGE);
}

}  // namespace tensorctl
