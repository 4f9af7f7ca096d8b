#include "common/limits.h"

#include "core/fail.h"
#include "core/limits.h"

namespace tensorctl {

void check_tensor_count(size_t count) {
  if (count <= kMaxTensors) return;
  fail(ErrorKind::kLimit, "there are more tensors than the limit of {} a file; split them up",
       kMaxTensors);
}

void check_header_size(uint64_t bytes) {
  if (bytes <= kMaxHeaderBytes) return;
  fail(ErrorKind::kLimit,
       "a header of {} bytes is past the limit of 100 MB; the file is damaged, or must be split up",
       bytes);
}

std::string read_in_header(Source& source, int64_t start, uint64_t count, std::string_view what) {
  // The sum cannot overflow once the count alone has passed.
  check_header_size(count);
  check_header_size(source.position() - start + count);
  return source.read(static_cast<int64_t>(count), what);
}

}  // namespace tensorctl
