#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

std::string contents_of(const MappedBytes& mapped) {
  return {reinterpret_cast<const char*>(mapped.bytes.data()), mapped.bytes.size()};
}

TEST_CASE("two processes share one tensor with no copy") {
  const Sandbox box("/dev/shm");
  const std::string path = box.path("shared.tensor");
  save(path, {{tensor_of("u8", {3}, "abc", "odd"), tensor_of("bf16", {4}, "01234567", "w")}});
  const MappedBytes ours = map_bytes(load(path).tensors[1]);
  CHECK(reinterpret_cast<std::uintptr_t>(ours.bytes.data()) % 64 == 0);
  CHECK(contents_of(ours) == "01234567");

  // Both have mapped the tensor before one byte of the file changes. A copy would not show it.
  const auto offset = static_cast<off_t>(box.read("shared.tensor").find("01234567"));
  const pid_t child = fork();
  if (child == 0) {
    const MappedBytes theirs = map_bytes(load(path).tensors[1]);
    const bool written = pwrite(open(path.c_str(), O_WRONLY), "X", 1, offset) == 1;
    _exit(written && contents_of(theirs) == "X1234567" ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(contents_of(ours) == "X1234567");

  check_contains(error_of([&] { map_bytes(load(path).tensors[1]); }), {"'w'", "checksum"});
  CHECK(contents_of(map_bytes(load(path).tensors[1], Verify::kNothing)) == "X1234567");
}

TEST_CASE("a computed payload is not mapped behind the caller's back") {
  const Tensor wide = cast(tensor_of("u8", {1}, "a"), parse_dtype("f32"));
  check_contains(error_of([&] { map_bytes(wide); }), {"cannot be mapped"});
}

}  // namespace
}  // namespace tensorctl::test
