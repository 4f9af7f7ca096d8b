#include "ops/values/encode.h"

#include <cmath>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/tensor.h"
#include "kernels/codes.h"
#include "kernels/float32.h"
#include "kernels/ggml.h"
#include "pipeline/derived.h"
#include "pipeline/stage.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// The rows of one block are held whole.
constexpr int64_t kLongestBand = 32 << 20;

struct Blocking {
  DType from;  // a float of 16 or 32 bits
  DType to;
  int64_t width;  // of the matrix
  int64_t rows;
  int64_t columns;

  bool to_integers() const { return to.kind() == DTypeKind::kInteger; }
  float largest_code() const { return to_integers() ? 127 : 448; }
  int64_t row_bytes() const { return width * from.row().width(); }
  int64_t band_bytes() const { return rows * row_bytes(); }
  int64_t across() const { return ceil_div(width, columns); }

  void widen(const void* in, float* out, int64_t count) const {
    if (from.bits() == 16)
      return widen_to_float32(from.row(), static_cast<const uint8_t*>(in),
                              reinterpret_cast<uint8_t*>(out), count);
    std::memcpy(out, in, 4 * count);
  }

  // For the rows of one block, which may be the last and short.
  std::vector<float> scales_of(Bytes band) const {
    std::vector<int32_t> largest(across());
    for (size_t at = 0; at < band.size(); at += row_bytes())
      raise_magnitudes(&band[at], from.row().width(), width, columns, largest.data());
    std::vector<float> scales;
    for (const int32_t bits : largest) {
      float magnitude = 0;
      widen(&bits, &magnitude, 1);
      if (!std::isfinite(magnitude)) {
        fail(ErrorKind::kOverflow,
             "it has a NaN or an infinity, so it cannot be quantized; mend it, or leave it with "
             "`CastRules::keep`");
      }
      const float scale = magnitude / largest_code();
      scales.push_back(scale > 0 ? scale : 1);
    }
    return scales;
  }

  void write_scales(Bytes bands, uint8_t* out) const {
    for (int64_t at = 0; at < std::ssize(bands); at += band_bytes(), out += across() * 4)
      std::memcpy(out, scales_of(band_at(bands, at)).data(), across() * 4);
  }

  // Only one row at a time is float32, so that it stays in cache.
  void write_codes(Bytes bands, uint8_t* out) const {
    std::vector<float> scales;
    std::vector<float> row(width);
    auto* const values = reinterpret_cast<uint8_t*>(row.data());
    for (int64_t at = 0; at < std::ssize(bands); at += row_bytes(), out += width) {
      if (at % band_bytes() == 0) scales = scales_of(band_at(bands, at));
      widen(&bands[at], row.data(), width);
      divide_groups(values, width, columns, scales.data(), largest_code(), to_integers());
      narrow_from_float32(to.row(), Overflow::kSaturate, values, out, width);
    }
  }

  Bytes band_at(Bytes bands, int64_t at) const {
    return bands.subspan(at, std::min(std::ssize(bands) - at, band_bytes()));
  }
};

}  // namespace

Tensor encode_blocks(const Tensor& tensor, const DType& type) {
  const Tensor values = cast(logical(tensor), builtin_dtype("float32"));
  Tensor result = values;
  result.dtype = type;
  const int64_t in_unit = type.block() * 4;
  const auto apply = [encode = encoder_for(type), in_unit](std::span<const Bytes> in,
                                                           MutableBytes out, int64_t) {
    if (encode(in[0].data(), out.data(), std::ssize(in[0]) / in_unit)) return;
    fail(ErrorKind::kOverflow,
         "it has a NaN, an infinity or a value that needs a scale beyond float16, so it cannot be "
         "quantized; mend it, or leave it with `CastRules::keep`");
  };
  result.payload = staged({{payload_of(values), in_unit}},
                          {.description = fmt::format("quantize to {} blocks", type.name()),
                           .size = checked_nbytes(result),
                           .out_unit = type.row().width(),
                           .start = stateless(apply)});
  return result;
}

ScaledCodes encode_scaled(const Tensor& matrix, const DType& type, int64_t rows, int64_t columns,
                          const Context& context) {
  Tensor source = logical(matrix);
  // It is read twice: for the scales, and for the codes.
  source.payload = repeatable(context, payload_of(source));
  if (source.dtype.bits() != 16) source = cast(source, builtin_dtype("float32"));
  const Blocking blocking{source.dtype, type, matrix.shape[1], rows, columns};
  if (blocking.width > kLongestBand / 4 / rows) {
    fail(
        ErrorKind::kLimit,
        "its rows are past the limit of {} values for this scheme; leave it with `CastRules::keep`",
        kLongestBand / 4 / rows);
  }
  const auto by_bands = [&](Tensor& made, const std::string& description, int64_t out_unit,
                            auto write) {
    const auto apply = [blocking, write](std::span<const Bytes> in, MutableBytes out, int64_t) {
      (blocking.*write)(in[0], out.data());
    };
    made.payload = staged({{source.payload, blocking.band_bytes()}}, {.description = description,
                                                                      .size = made.nbytes(),
                                                                      .out_unit = out_unit,
                                                                      .start = stateless(apply)});
  };
  ScaledCodes result{source, source};
  result.codes.dtype = type;
  result.scales.dtype = builtin_dtype("float32");
  result.scales.shape = {ceil_div(matrix.shape[0], rows), blocking.across()};
  by_bands(result.codes, "quantize to " + type.name(), rows * blocking.width,
           &Blocking::write_codes);
  by_bands(result.scales, "find each block's scale", blocking.across() * 4,
           &Blocking::write_scales);
  return result;
}

}  // namespace tensorctl
