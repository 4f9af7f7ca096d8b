#include "torch/numpy_values.h"

#include "common/reading.h"
#include "core/fail.h"
#include "core/tensor.h"
#include "core/utf8.h"
#include "npy/descr.h"
#include "ops/values/elements.h"
#include "torch/storage.h"

namespace tensorctl {
namespace {

using Kind = Value::Kind;

// Before protocol 3, bytes are pickled as a call that encodes Latin-1 text.
std::string data_of(Value data) {
  if (data.is(Kind::kBytes)) return std::string(data.text());
  const std::optional<std::string> bytes = utf8_to_latin1(data.arguments()[0].text());
  if (!data.is(Kind::kObject) || !bytes) fail_damaged_pickle("a NumPy array has no data");
  return *bytes;
}

// The call is dtype(code), and its state is (version, byte order, subarray, field names, ...).
std::optional<NumpyType> type_of(Value dtype) {
  const std::string_view code = dtype.arguments()[0].text();
  if (code.empty() || !dtype.state()[3].is(Kind::kNone) || code.find_first_of("OMmT") == 0) {
    return {};
  }
  return numpy_type(std::string(dtype.state()[1].text()) + std::string(code));
}

}  // namespace

std::string_view numpy_callee(Value object) {
  const std::string_view callee = object.callee().text();
  return callee.starts_with("numpy.") ? callee.substr(callee.rfind('.') + 1) : "";
}

void fill_from_numpy(Tensor& tensor, Value object) {
  const std::string_view callee = numpy_callee(object);
  const Value arguments = object.arguments();
  const Value state = object.state();
  Value dtype = arguments[0];  // scalar(dtype, data)
  Value data = arguments[1];
  bool fortran = false;
  if (callee == "_reconstruct") {
    tensor.shape = integers_of(state[1]);
    dtype = state[2];
    fortran = state[3].integer() != 0;
    data = state[4];
  } else if (callee == "_frombuffer") {
    std::swap(dtype, data);
    tensor.shape = integers_of(arguments[2]);
    fortran = arguments[3].text() == "F";
  }
  const size_t rank = tensor.shape.size();
  tensor.layout = fortran ? Layout::column_major(rank) : Layout::row_major(rank);
  tensor.layout_is_incidental = true;
  // Newer NumPy has an order "K", for any permutation, whose axes come in one more argument.
  const bool permuted = callee == "_frombuffer" && arguments[4].is_sequence();
  if (permuted) {
    const Shape axes = integers_of(arguments[4]);
    const Shape stored = tensor.shape;
    std::vector<int> order(rank, -1);
    for (size_t i = 0; i < rank && axes.size() == rank; ++i) {
      if (static_cast<size_t>(axes[i]) >= rank) fail_damaged_pickle("an array has a bad axis");
      order[axes[i]] = static_cast<int>(i);
      tensor.shape[i] = stored[axes[i]];
    }
    tensor.layout = Layout::from_order(order);
  }
  const std::optional<NumpyType> type = type_of(dtype);
  tensor.dtype = type ? type->dtype : numpy_type("|O").dtype;
  const int64_t nbytes = checked_nbytes(tensor);
  if (!type) return mark_unreadable(tensor, "a pickled NumPy array of objects, records or dates");
  tensor.payload = memory_payload(data_of(data));
  if (tensor.payload->size() != nbytes) {
    fail_damaged_pickle(
        fmt::format("a NumPy array of {} bytes has {}", nbytes, tensor.payload->size()));
  }
  if (type->big_endian) tensor.payload = from_big_endian(tensor.payload, tensor.dtype);
}

}  // namespace tensorctl
