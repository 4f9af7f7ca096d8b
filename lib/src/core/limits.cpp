#include "core/limits.h"

#include "core/fail.h"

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

}  // namespace tensorctl
