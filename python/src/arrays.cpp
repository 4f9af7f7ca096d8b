// Arrays on their way in and out, through the buffer protocol and DLPack.
#include "tensorctl/arrays.h"

#include <nanobind/ndarray.h>

#include "bindings.h"

namespace tensorctl::python {
namespace {

// DLPack's code, bits and lanes.
using Element = std::tuple<uint8_t, uint8_t, uint16_t>;

void require_width(const DType& dtype, size_t bytes) {
  if (std::cmp_not_equal(element_bytes(dtype), bytes))
    throw std::logic_error("the dtype is not as wide as the array's elements");
}

// No format is asked for, since NumPy has none for the dtypes of ml_dtypes.
Tensor from_buffer(const std::string& name, nb::handle array, const std::string& dtype,
                   std::optional<int64_t> bits) {
  const std::shared_ptr<Py_buffer> buffer(new Py_buffer{}, [](Py_buffer* held) {
    PyBuffer_Release(held);
    delete held;
  });
  if (PyObject_GetBuffer(array.ptr(), buffer.get(), PyBUF_STRIDES) != 0) throw nb::python_error();
  Array result{.dtype = parse_dtype(dtype, bits),
               .data = static_cast<std::byte*>(buffer->buf),
               .owner = buffer};
  require_width(result.dtype, buffer->itemsize);
  for (int axis = 0; axis < buffer->ndim; ++axis) {
    result.shape.push_back(buffer->shape[axis]);
    result.strides.push_back(buffer->strides[axis] / buffer->itemsize);
  }
  return from_array(name, result);
}

// The elements as untyped bytes: one more axis, the last, runs over those of an element.
std::pair<nb::ndarray<nb::numpy, nb::ro, uint8_t>, Element> from_dlpack(
    const nb::ndarray<nb::ro, nb::device::cpu>& array) {
  const nb::dlpack::dtype type = array.dtype();
  const int64_t width = type.bits * type.lanes / 8;
  std::vector<size_t> shape;
  std::vector<int64_t> strides;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.push_back(array.shape(axis));
    strides.push_back(array.stride(axis) * width);
  }
  shape.push_back(width);
  strides.push_back(1);
  using Held = std::remove_cvref_t<decltype(array)>;
  const nb::capsule owner(new Held(array),
                          [](void* held) noexcept { delete static_cast<Held*>(held); });
  return {{static_cast<const uint8_t*>(array.data()), shape.size(), shape.data(), owner,
           strides.data()},
          {type.code, type.bits, type.lanes}};
}

nb::ndarray<nb::numpy, uint8_t> bytes_for_numpy(const Array& array) {
  const auto size = static_cast<size_t>(element_count(array.shape) * element_bytes(array.dtype));
  return {array.data, {size}, nb::find(array)};
}

nb::ndarray<nb::array_api> for_dlpack(const Array& array, const Element& element) {
  const auto [code, bits, lanes] = element;
  require_width(array.dtype, bits * lanes / 8);
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  return {array.data,      shape.size(),         shape.data(),
          nb::find(array), array.strides.data(), {code, bits, lanes}};
}

}  // namespace

void bind_arrays(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def_ro("strides", &Array::strides)
      .def("bytes", bytes_for_numpy)
      .def("dlpack", for_dlpack)
      .def("tensor",
           [](const Array& array, std::string name) { return from_array(std::move(name), array); });
  module.def("from_buffer", from_buffer, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("from_dlpack", from_dlpack, nb::arg().noconvert());
  module.def("start_array", [](const Tensor& tensor) {
    return start([tensor](const Context& context) { return to_array(tensor, context); });
  });
}

}  // namespace tensorctl::python
