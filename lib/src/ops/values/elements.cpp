#include "ops/values/elements.h"

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/geometry.h"
#include "core/tensor.h"
#include "kernels/packing.h"
#include "pipeline/stage.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

PayloadPtr unpacking(PayloadPtr source, int64_t bits, int64_t count);

// A stage that packs or unpacks, and remembers its source so that the step can be left out.
class Repacking final : public Payload {
 public:
  Repacking(const StageInput& from, int64_t element_bits, Stage stage)
      : Payload(stage.size),
        source(from.payload),
        bits(element_bits),
        packs(from.unit > 1),
        staged_(staged({from}, std::move(stage))) {}

  AccessPattern access_pattern() const override { return staged_->access_pattern(); }
  std::unique_ptr<Reader> open(const Context& context) const override {
    return staged_->open(context);
  }
  PayloadPtr part(Range range) const override {
    const int64_t in_byte = 8 / bits;
    if (packs || range.offset % in_byte != 0) return staged_->part(range);
    PayloadPtr bytes = source->part({range.offset / in_byte, ceil_div(range.size, in_byte)});
    return bytes ? unpacking(std::move(bytes), bits, range.size) : nullptr;
  }
  void describe(std::vector<std::string>& steps) const override { staged_->describe(steps); }

  const PayloadPtr source;
  const int64_t bits;
  const bool packs;

 private:
  PayloadPtr staged_;
};

PayloadPtr unpacking(PayloadPtr source, int64_t bits, int64_t count) {
  const auto unpack = [bits](std::span<const Bytes> in, MutableBytes out, int64_t) {
    unpack_bits(bits, in[0], out);
  };
  return std::make_shared<Repacking>(
      StageInput{std::move(source)}, bits,
      Stage{.description = fmt::format("unpack {}-bit elements", bits),
            .size = count,
            .out_unit = 8 / bits,
            .start = stateless(unpack)});
}

}  // namespace

PayloadPtr unpacked(const Tensor& tensor) {
  const int64_t bits = tensor.dtype.bits();
  if (!tensor.dtype.row().is_packed()) return payload_of(tensor);
  if (!tensor.dtype.has_values()) {
    fail(ErrorKind::kUnsupported,
         "{} is opaque and {} bits wide, so its elements cannot be moved; copy it as it is, or "
         "leave it out with `ModelSource::exclude`",
         tensor.dtype.name(), bits);
  }
  const int64_t count = element_count(physical_shape(tensor.shape, tensor.layout));
  const auto* made = dynamic_cast<const Repacking*>(payload_of(tensor).get());
  if (made != nullptr && made->packs && made->bits == bits && made->source->size() == count) {
    return made->source;
  }
  return unpacking(tensor.payload, bits, count);
}

PayloadPtr packed(PayloadPtr elements, const DType& dtype) {
  const int64_t bits = dtype.bits();
  if (!dtype.row().is_packed()) return elements;
  const auto pack = [bits](std::span<const Bytes> in, MutableBytes out, int64_t) {
    pack_bits(bits, in[0], out);
  };
  const int64_t size = ceil_div(elements->size(), 8 / bits);
  return std::make_shared<Repacking>(StageInput{std::move(elements), 8 / bits}, bits,
                                     Stage{.description = fmt::format("pack {}-bit elements", bits),
                                           .size = size,

                                           .start = stateless(pack)});
}

std::optional<PackedSource> packed_source(const Payload& elements) {
  const auto* made = dynamic_cast<const Repacking*>(&elements);
  if (made == nullptr || made->packs) return {};
  return PackedSource{made->source, made->bits};
}

PayloadPtr values_of(const Tensor& tensor, std::string_view job) {
  return with_error_context(tensor, [&] {
    payload_of(tensor);
    require_values(tensor.dtype, job);
    return unpacked(logical(tensor));
  });
}

PayloadPtr unordered_values_of(const Tensor& tensor, std::string_view job) {
  Tensor flat = tensor;
  if (tensor.dtype.has_values() && !geometry_of(tensor.shape, tensor.layout).has_padding()) {
    flat.shape = {element_count(tensor.shape)};
    flat.layout = Layout::row_major(1);
  }
  return values_of(flat, job);
}

PayloadPtr from_big_endian(PayloadPtr payload, const DType& dtype) {
  const int64_t bits = part_of(dtype).bits();
  if (dtype.block() > 1 || (bits > 8 && bits != 16 && bits != 32 && bits != 64)) {
    fail(ErrorKind::kUnsupported, "the byte order within {} is not known, so it cannot be swapped",
         dtype.name());
  }
  const int64_t width = bits / 8;
  if (width <= 1) return payload;
  const auto swap = [width](MutableBytes out, int64_t) { swap_bytes(width, out); };
  return in_place_stage(std::move(payload), "swap to little-endian", width, swap);
}

}  // namespace tensorctl
