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

TEST_CASE("read_bytes of a cast maps nothing, so a file that shrinks is an error") {
  const Sandbox box;
  const std::string path =
      box.write("x.npy", npy_file("|u1", "(4000000,)", std::string(4'000'000, 'x')));
  const Tensor wide = cast(load(path).tensors[0], parse_dtype("u16"));
  const Context shrinking{.threads = 1, .on_progress = [&](std::int64_t, std::int64_t) {
                            CHECK(truncate(path.c_str(), 0) == 0);
                          }};
  check_contains(error_of([&] { read_bytes(wide, shrinking); }), {"while it was being read"});
}

TEST_CASE("read_into takes memory at any address") {
  const Tensor wide = cast(tensor_of("u8", {3}, u8({1, 2, 3})), parse_dtype("f32"));
  std::string memory(13, 'x');
  read_into(wide, std::as_writable_bytes(std::span(memory)).subspan(1));
  CHECK(memory == "x" + f32({1, 2, 3}));
}

TEST_CASE("a computed payload is not mapped behind the caller's back") {
  const Tensor wide = cast(tensor_of("u8", {1}, "a"), parse_dtype("f32"));
  check_contains(error_of([&] { map_bytes(wide); }), {"cannot be mapped"});
}

}  // namespace
}  // namespace tensorctl::test
