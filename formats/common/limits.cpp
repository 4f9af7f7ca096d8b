#include "common/limits.h"

namespace tensorctl {

std::string read_in_header(Source& source, int64_t start, uint64_t count, std::string_view what) {
  // The sum cannot overflow once the count alone has passed.
  check_header_size(count);
  check_header_size(source.position() - start + count);
  return source.read(static_cast<int64_t>(count), what);
}

}  // namespace tensorctl
