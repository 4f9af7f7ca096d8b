#include "show/subject.h"

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/tensor.h"

namespace tensorctl {

Tensor subject_of(const Tensor& tensor, const Slice& slice, std::string_view job) {
  return with_error_context(tensor, [&] {
    payload_of(tensor);
    Tensor values = with_values(tensor, slice);
    require_values(values.dtype, job);
    return values;
  });
}

std::string json_head(const Tensor& tensor, const Shape& shape) {
  return fmt::format(R"({{"file":{},"name":{},"dtype":{},"shape":{})",
                     json_string(tensor.origin().file), json_string(tensor.name),
                     json_string(tensor.dtype.name()), to_string(shape));
}

}  // namespace tensorctl
