#include "tensorctl/arrays.h"

#include <algorithm>
#include <atomic>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/fail.h"
#include "ops/gather/repack.h"
#include "ops/values/elements.h"
#include "os/machine.h"
#include "pipeline/scan.h"
#include "pipeline/stage.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// Linux allows a process 65,530 mappings, and a model may have more tensors than that.
constexpr int kMostMappedArrays = 30'000;
std::atomic<int> mapped_arrays = 0;

struct OwnBytes {
  uint8_t* data = nullptr;
  std::shared_ptr<const void> owner;
};

std::optional<OwnBytes> mapped_privately(const Payload& payload, int64_t width,
                                         const Context& context) {
  if (mapped_arrays >= kMostMappedArrays) return {};
  std::optional<Mapping> mapping = payload.map(context, Verify::kChecksum);
  if (!mapping || !mapping->make_writable) return {};
  // torch takes every element to be aligned, and safetensors and zip files do not promise that.
  const auto alignment = static_cast<uintptr_t>(std::min<int64_t>(width & -width, 16));
  if (reinterpret_cast<uintptr_t>(mapping->bytes.data()) % alignment != 0) return {};
  mapping->make_writable();
  ++mapped_arrays;
  const auto release = [pages = mapping->owner](const void*) { --mapped_arrays; };
  return OwnBytes{const_cast<uint8_t*>(mapping->bytes.data()), {mapping->bytes.data(), release}};
}

OwnBytes computed(const Tensor& tensor, const Context& context) {
  const int64_t size = tensor.payload->size();
  const std::shared_ptr<uint8_t> memory = new_memory(size);
  // Threads that first touch one huge page together would each clear a page for it.
  run_indexed(context, size / static_cast<int64_t>(kHugePage), [&](int64_t page, Workspace&) {
    memory.get()[page * kHugePage] = 0;
    return Commit();
  });
  scan_into(context, tensor, {.bytes = MutableBytes(memory.get(), size), .may_map = true});
  return {memory.get(), memory};
}

// Kernels take the rest of an element's byte to be zero.
PayloadPtr low_bits(PayloadPtr elements, const DType& dtype) {
  const auto mask = static_cast<uint8_t>((1 << dtype.bits()) - 1);
  return in_place_stage(std::move(elements), "keep the low bits", 1,
                        [mask](MutableBytes bytes, int64_t) {
                          for (uint8_t& byte : bytes) byte &= mask;
                        });
}

}  // namespace

int64_t element_bytes(const DType& dtype) {
  if (dtype.block() > 1) {
    fail(ErrorKind::kUnsupported,
         "{} comes in blocks, which no array holds; pass `ModelSource::dequantize` for the values, "
         "or use `view(dtype)=uint8` for the bytes",
         dtype.name());
  }
  if (dtype.bits() == 0 || (dtype.row().is_packed() && !dtype.has_values())) {
    fail(ErrorKind::kUnsupported,
         "{} is opaque and {} bits wide, so no array holds it; use `view(dtype)=uint8` for the "
         "bytes",
         dtype.name(), dtype.bits());
  }
  return dtype.row().width();
}

Tensor from_array(std::string name, const Array& array) {
  return with_error_context("", name, [&] {
    const int64_t width = element_bytes(array.dtype);
    if (array.strides.size() != array.shape.size())
      fail(ErrorKind::kUsage, "an array needs a stride for each of its axes");
    const Layout layout = Layout::row_major(array.shape.size());
    if (element_count(array.shape) == 0) return make_tensor(name, array.dtype, array.shape, {});

    // The payload runs from the element at the lowest address to that at the highest.
    Addressing addressing;
    int64_t before = 0;
    int64_t count = 1;
    for (size_t axis = 0; axis < array.shape.size(); ++axis) {
      const int64_t last = array.shape[axis] - 1;
      const bool is_reversed = array.strides[axis] < 0;
      const int64_t stride = last == 0 ? 0 : std::abs(array.strides[axis]);
      count = checked_add(count, checked_mul(last, stride));
      if (is_reversed) before += last * stride;
      addressing.axes.push_back(
          {.stride = stride, .start = is_reversed ? last : 0, .step = is_reversed ? -1 : 1});
    }
    const int64_t size = checked_mul(count, width);
    const Bytes bytes(reinterpret_cast<const uint8_t*>(array.data) - before * width, size);
    const bool is_narrow = array.dtype.row().is_packed();
    const Tensor storage{.name = name,
                         .dtype = is_narrow ? builtin_dtype("uint8") : array.dtype,
                         .shape = {count},
                         .layout = Layout::row_major(1),
                         .payload = memory_payload(bytes, array.owner)};
    Tensor result = gathered(storage, array.shape, layout, std::move(addressing), Verify::kNothing);
    result.dtype = array.dtype;
    if (is_narrow) result.payload = packed(low_bits(result.payload, array.dtype), array.dtype);
    return result;
  });
}

Array to_array(const Tensor& tensor, const Context& context) {
  return with_error_context(tensor, [&] {
    const int64_t width = element_bytes(tensor.dtype);
    Tensor elements = tensor.layout.is_blocked() ? logical(tensor) : tensor;
    elements.payload = unpacked(elements);
    std::optional<OwnBytes> bytes = mapped_privately(*elements.payload, width, context);
    if (!bytes) bytes = computed(elements, context);
    return Array{.dtype = tensor.dtype,
                 .shape = tensor.shape,
                 .strides = strides(elements.shape, elements.layout).value_or(Shape{}),
                 .data = reinterpret_cast<std::byte*>(bytes->data),
                 .owner = std::move(bytes->owner)};
  });
}

}  // namespace tensorctl
