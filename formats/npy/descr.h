// NumPy's type descriptions. Those that are not numbers (strings, dates, records) become opaque
// dtypes named "numpy:" and the description, and so come back as they were.
#pragma once

#include <optional>

#include "npy/literal.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

struct NumpyType {
  DType dtype;
  bool big_endian = false;  // for numbers only: opaque bytes are never swapped
  bool is_void = false;     // bytes of no type, which is how NumPy saves ml_dtypes' types
  bool has_objects = false;
};

// A type code such as "<f4".
NumpyType numpy_type(std::string_view code);

// A type code, or a list of fields.
NumpyType numpy_type(const Literal& descr);

// The Python literal for a dtype; nothing if NumPy lacks it.
std::optional<std::string> descr_of(const DType& dtype);

}  // namespace tensorctl
