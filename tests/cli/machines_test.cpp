// Machines and filesystems that are unlike the one that the tests run on.
#include <unistd.h>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

TEST_CASE_FIXTURE(Sandbox, "threads follow a CPU quota") {
  write("x.raw", std::string(32 << 20, 'x'));
  const std::string command = with_faults("FAULT_CPUS=128 FAULT_ROOT=root FAULT_THREADS=2") +
                              "convert x.raw --in-dtype u8 --dtype f32 >/dev/null";
  write("root/proc/self/cgroup", "0::/pod/job\n");
  write("root/sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  CHECK(run(command).status != 0);  // so the count of threads is really watched
  write("root/sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  output(command);

  // Version 1, in a container that sees the host's path but only its own folder.
  write("root/proc/self/cgroup", "5:memory:/a\n4:cpu,cpuacct:/docker/abc\n");
  write("root/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  write("root/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  output(command);
}

// Under a sanitizer there is no cap to keep within.
TEST_CASE_FIXTURE(Sandbox, "memory stays within the limit on any number of threads" *
                               doctest::skip(kSanitized)) {
  output("truncate -s 512M x.raw");
  for (const std::string work : {"convert --dtype f64", "repack --to ba", "convert --level 12"}) {
    output("cap_memory 262144; tensorctl --threads 128 " + work +
           " x.raw --in-dtype f32 --in-shape 8192,-1 | tail -c 1 >/dev/null");
  }
}

TEST_CASE_FIXTURE(Sandbox, "a file whose inode number changes at each open is read") {
  write("x.npy", npy_file("|u1", "(3,)", "abc"));
  CHECK(output(with_faults("FAULT_INODES=1") + "convert x.npy --format raw") == "abc");
}

TEST_CASE_FIXTURE(Sandbox, "a replaced file keeps its owner, group and mode") {
  write("x.npy", npy_file("|u1", "(3,)", "abc"));
  // Anyone but root can only choose among their own groups.
  output(geteuid() == 0 ? "chown 1234:4321 x.npy" : "chgrp $(id -G | awk '{print $NF}') x.npy");
  const std::string owners = output("chmod 640 x.npy; stat -c '%u %g %a' x.npy");
  CHECK(output("tensorctl convert x.npy --dtype u16 -f -o x.npy; stat -c '%u %g %a' x.npy") ==
        owners);
}

}  // namespace
}  // namespace tensorctl::test
