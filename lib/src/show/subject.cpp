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

JsonObject json_head(const Tensor& tensor, const Shape& shape) {
  return JsonObject()
      .text("file", tensor.origin().file)
      .text("name", tensor.name)
      .text("dtype", tensor.dtype.name())
      .json("shape", to_string(shape));
}

}  // namespace tensorctl
