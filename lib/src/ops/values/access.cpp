// Getting bytes into and out of tensors.
#include "core/fail.h"
#include "core/tensor.h"
#include "pipeline/scan.h"

namespace tensorctl {

Tensor make_tensor(std::string name, DType dtype, Shape shape, std::span<const std::byte> bytes,
                   const std::optional<Layout>& layout) {
  Tensor tensor{.name = std::move(name), .dtype = std::move(dtype), .shape = std::move(shape)};
  with_error_context(tensor, [&] {
    tensor.layout = layout ? *layout : Layout::row_major(tensor.shape.size());
    if (const int64_t nbytes = checked_nbytes(tensor); nbytes != std::ssize(bytes)) {
      fail(ErrorKind::kUsage, "{} {} takes {} bytes, but {} were given", tensor.dtype.name(),
           to_string(tensor.shape), nbytes, bytes.size());
    }
  });
  const auto* first = reinterpret_cast<const char*>(bytes.data());
  tensor.payload = memory_payload(std::string(first, first + bytes.size()));
  return tensor;
}

void read_into(const Tensor& tensor, std::span<std::byte> bytes, const Context& context) {
  if (const int64_t size = payload_of(tensor)->size(); size != std::ssize(bytes)) {
    throw Error(ErrorKind::kUsage,
                fmt::format("it has {} bytes, but the room for them is {}", size, bytes.size()),
                tensor.origin().file, tensor.name);
  }
  scan_into(context, tensor, {{reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()}});
}

std::vector<std::byte> read_bytes(const Tensor& tensor, const Context& context) {
  std::vector<std::byte> bytes(payload_of(tensor)->size());
  read_into(tensor, bytes, context);
  return bytes;
}

MappedBytes map_bytes(const Tensor& tensor, Verify verify, const Context& context) {
  return with_error_context(tensor, [&] {
    const std::optional<Mapping> mapping = payload_of(tensor)->map(context, verify);
    if (!mapping) {
      fail(
          ErrorKind::kUnsupported,
          "its bytes are not stored in a file as they are, so they cannot be mapped; save it as an "
          "uncompressed .tensor first, or use read_bytes");
    }
    return MappedBytes{std::as_bytes(mapping->bytes), mapping->owner};
  });
}

std::vector<std::string> describe_plan(const Tensor& tensor) {
  std::vector<std::string> steps;
  payload_of(tensor)->describe(steps);
  return steps;
}

}  // namespace tensorctl
