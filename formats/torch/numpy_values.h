// NumPy arrays and scalars within a pickle, which holds their data itself.
#pragma once

#include "tensorctl/tensor.h"
#include "torch/pickle.h"

namespace tensorctl {

// The last part of the name of a NumPy function or class; empty for any other callee.
std::string_view numpy_callee(Value object);

// For "_reconstruct", "_frombuffer" and "scalar". `tensor` has its name and origin, and gets the
// rest; it is left unreadable if it holds objects or records.
void fill_from_numpy(Tensor& tensor, Value object);

}  // namespace tensorctl
