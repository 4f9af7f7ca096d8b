#include "raw/raw.h"

#include "common/reading.h"
#include "core/checked.h"
#include "core/shape.h"
#include "core/tensor.h"
#include "ops/values/elements.h"
#include "raw/sidecar.h"

namespace tensorctl {
namespace {

// Works out the -1 from the number of bytes.
Shape shape_for(const DType& dtype, const Shape& wanted, int64_t bytes) {
  const int64_t bits = checked_mul(bytes, 8);
  const int64_t most = dtype.bits() == 0 ? 0 : checked_mul(bits / dtype.bits(), dtype.block());
  // The last byte of packed elements may be partly padding.
  for (int64_t count = most; count >= 0 && most - count < 4; --count) {
    const std::optional<Shape> shape = fit_shape(wanted, count);
    if (shape && array_bytes(dtype, *shape) == bytes) return *shape;
    if (dtype.bits() >= 8) break;
  }
  fail(ErrorKind::kBadInput,
       "{} bytes of {} do not make a whole array of the shape {}; check `ReadOptions::dtype`, "
       "`ReadOptions::shape` and `ReadOptions::offset`",
       bytes, dtype.name(), to_string(wanted));
}

Tensor describe(Reading& reading) {
  const ReadOptions& options = reading.options;
  if (has_sidecar(reading.source.name())) {
    Bundle part{{read_sidecar(reading.source.name(), reading.default_name)}};
    // A sidecar says nothing of an offset or a byte order.
    const ReadOptions rivals{.dtype = options.dtype, .shape = options.shape};
    check_flags_agree(part, {reading.source, rivals, reading.context}, "sidecar");
    return part.tensors[0];
  }
  if (options.allows_dumps) {
    Origin origin = *reading.origin;
    origin.lacks_dtype = !options.dtype;
    origin.lacks_shape = !options.shape;
    reading.origin = std::make_shared<const Origin>(std::move(origin));
  }
  if (!options.dtype && (!options.allows_dumps || options.shape)) {
    fail(ErrorKind::kUsage,
         "raw bytes have no header; describe them with `ReadOptions::dtype` and "
         "`ReadOptions::shape`, or in a sidecar named {}",
         sidecar_path(reading.source.name() == "-" ? "FILE" : reading.source.name()));
  }
  Shape shape = options.shape.value_or(options.default_shape.value_or(Shape{-1}));
  const Layout layout = Layout::row_major(shape.size());
  return {reading.default_name, options.dtype.value_or(DType()), std::move(shape), layout};
}

Bundle read(Reading& reading) {
  reading.used_flags = true;
  Tensor tensor = describe(reading);
  tensor.source = reading.origin;
  with_error_context(tensor, [&] {
    const int64_t offset = reading.options.offset.value_or(0);
    if (offset < 0) fail(ErrorKind::kUsage, "`ReadOptions::offset` cannot be negative");
    reading.source.skip(offset);
    std::unique_ptr<Source> rest;
    if (has_free_extent(tensor.shape)) {
      rest = reading.source.seekable_rest();
      tensor.shape = shape_for(tensor.dtype, tensor.shape, rest->size().value());
      reading.trailing = TrailingData::kAnything;
    }
    Source& source = rest ? *rest : reading.source;
    const int64_t nbytes = checked_nbytes(tensor);
    if (const auto size = source.size(); size && *size - source.position() != nbytes) {
      fail(ErrorKind::kBadInput,
           "{} {} takes {} bytes, but the input has {}; check the dtype, the shape and the offset, "
           "and that the file is not truncated",
           tensor.dtype.name(), to_string(tensor.shape), nbytes, *size - source.position());
    }
    tensor.payload = source.take(nbytes, tensor.name);
    if (reading.options.endian == Endian::kBig && !tensor.origin().lacks_dtype) {
      tensor.payload = from_big_endian(tensor.payload, tensor.dtype);
    }
  });
  return {{std::move(tensor)}};
}

void write(const Bundle& bundle, const Writing& writing) {
  write_payloads(writing.context, bundle.tensors, writing.sink);
}

}  // namespace

const Format kRawFormat = {
    .name = "raw",
    .extensions = ".raw",
    .summary = "bytes alone; flags or a sidecar describe them",
    .read = read,
    .write = write,
};

}  // namespace tensorctl
