// A cast goes in strips that stay in the first-level cache, along the shortest path that rounds
// only once:
//
//   integers of any width  <->  int64  ->  float64  <->  float32  <->  narrow floats
//              ^                              |             ^
//              +------------------------------+             +------->  integers to 16 bits, int32
#include "kernels/cast.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/byte_table.h"
#include "kernels/float32.h"
#include "kernels/nonzero.h"
#include "kernels/strided.h"
#include "kernels/wide.h"

namespace tensorctl {
namespace {

constexpr int64_t kStrip = 1024;
constexpr int64_t kFewestForTable = 32 << 10;  // elements, to repay making it

// Room for a strip of the widest real dtype.
struct alignas(64) Strip {
  Strip() {}  // NOLINT(modernize-use-equals-default): leaves the bytes uninitialised
  std::array<uint8_t, kStrip * 8> bytes;
  uint8_t* data() { return bytes.data(); }
};

bool is_float(const DTypeRow& row, int64_t bits) {
  return row.kind == DTypeKind::kFloat && row.bits == bits;
}

CastCounts from_float64(const DTypeRow& to, Overflow policy, const uint8_t* in, uint8_t* out,
                        int64_t count) {
  if (to.kind == DTypeKind::kInteger) return float64_to_integer(to, in, out, count);
  if (to.bits == 32) return float64_to_float32(Rounding::kNearest, policy, in, out, count);
  Strip odd;
  float64_to_float32(Rounding::kToOdd, policy, in, odd.data(), count);
  return narrow_from_float32(to, policy, odd.data(), out, count);
}

CastCounts from_float32(const DTypeRow& to, Overflow policy, const uint8_t* in, uint8_t* out,
                        int64_t count) {
  if (to.bits <= 16 || (to.bits == 32 && to.is_signed))
    return narrow_from_float32(to, policy, in, out, count);
  Strip wide;
  float32_to_float64(in, is_float(to, 64) ? out : wide.data(), count);
  return is_float(to, 64) ? CastCounts{} : from_float64(to, policy, wide.data(), out, count);
}

CastCounts from_integer(const DTypeRow& from, const DTypeRow& to, Overflow policy,
                        const uint8_t* in, uint8_t* out, int64_t count) {
  Strip integers;
  if (from.bits < 64) {
    integer_to_int64(from, in, integers.data(), count);
    in = integers.data();
  }
  const bool is_signed = from.bits < 64 || from.is_signed;
  if (to.kind == DTypeKind::kInteger) {
    return int64_to_integer(is_signed, to, policy, in, out, count);
  }
  if (to.bits == 64) {
    int64_to_float64(is_signed, Rounding::kNearest, in, out, count);
    return {};
  }
  Strip odd;
  int64_to_float64(is_signed, Rounding::kToOdd, in, odd.data(), count);
  return from_float64(to, policy, odd.data(), out, count);
}

// Neither dtype is complex, and `to` is not bool.
CastCounts cast_real(const DTypeRow& from, const DTypeRow& to, Overflow policy, const uint8_t* in,
                     uint8_t* out, int64_t count) {
  if (is_float(from, 64)) return from_float64(to, policy, in, out, count);
  if (is_float(from, 32)) return from_float32(to, policy, in, out, count);
  // The way through float32 has twice the lanes, but it cannot wrap.
  const bool wide = to.kind == DTypeKind::kInteger && (to.bits > 16 || policy == Overflow::kAllow);
  if (from.kind != DTypeKind::kFloat && (from.bits > 16 || wide)) {
    return from_integer(from, to, policy, in, out, count);
  }
  Strip floats;
  widen_to_float32(from, in, is_float(to, 32) ? out : floats.data(), count);
  return is_float(to, 32) ? CastCounts{} : from_float32(to, policy, floats.data(), out, count);
}

template <typename Code>
void copy_with_one_nan(const FloatFormat& format, const uint8_t* in, uint8_t* out, int64_t count) {
  const auto magnitude = static_cast<Code>(format.magnitude_mask());
  const auto infinity = static_cast<Code>(format.infinity_code());
  const auto nan = static_cast<Code>(format.nan_code());
  for (int64_t i = 0; i < count; ++i) {
    const auto code = load<Code>(in + i * sizeof(Code));
    store<Code>(out + i * sizeof(Code), (code & magnitude) > infinity ? nan : code);
  }
}

// As cast_real, but both may be the same float type: a part of a complex value.
CastCounts cast_part(const DTypeRow& from, const DTypeRow& to, Overflow policy, const uint8_t* in,
                     uint8_t* out, int64_t count) {
  if (&from != &to) return cast_real(from, to, policy, in, out, count);
  const auto copy = from.bits == 16   ? copy_with_one_nan<uint16_t>
                    : from.bits == 32 ? copy_with_one_nan<uint32_t>
                                      : copy_with_one_nan<uint64_t>;
  copy(from.format, in, out, count);
  return {};
}

CastCounts real_to_complex(const DTypeRow& from, const DTypeRow& part, Overflow policy,
                           const uint8_t* in, uint8_t* out, int64_t count) {
  const int64_t width = part.width();
  Strip real;
  const CastCounts counts = cast_part(from, part, policy, in, real.data(), count);
  std::memset(out, 0, count * 2 * width);
  copy_strided(real.data(), out, {{count, width, 2 * width}}, width);
  return counts;
}

CastCounts complex_to_real(const DType& part, const DTypeRow& to, Overflow policy,
                           const uint8_t* in, uint8_t* out, int64_t count) {
  const int64_t width = part.row().width();
  Strip real;
  Strip other;
  copy_strided(in, real.data(), {{count, 2 * width, width}}, width);
  copy_strided(in + width, other.data(), {{count, 2 * width, width}}, width);
  const CastCounts counts = cast_part(part.row(), to, policy, real.data(), out, count);
  std::array<uint8_t, kStrip / 8> imaginary{};
  mark_nonzero(part, other.data(), count, imaginary.data());
  const int64_t dropped = count_marks(imaginary);
  if (dropped == 0 || counts == CastCounts{}) return {counts.overflowed + dropped, counts.flushed};
  // A value overflows only once, so count again with a harmless 1 for those that already have.
  CastCounts ignored;
  const uint64_t one = encode_real(part.row(), 1, policy, ignored);
  for_each_mark(imaginary, [&](int64_t i) { std::memcpy(real.data() + i * width, &one, width); });
  CastCounts recounted = cast_part(part.row(), to, policy, real.data(), other.data(), count);
  recounted.overflowed += dropped;
  return recounted;
}

void to_bool(const DType& from, const uint8_t* in, uint8_t* out, int64_t count) {
  std::array<uint8_t, kStrip / 8> marks{};
  mark_nonzero(from, in, count, marks.data());
  expand_marks(marks.data(), count, out);
}

// What a cast makes of each code of a source of bytes.
struct CastTables {
  std::array<ByteTable, 8> planes{};  // each byte of the result
  ByteTable overflowed{};
  ByteTable flushed{};
  ByteTable either{};
};

CastTables tables_for(const DType& from, const DType& to, Overflow policy) {
  constexpr int64_t kGroup = 4;  // codes; most groups lose nothing, and need no second look
  const int64_t width = to.row().width();
  CastTables tables;
  for (int64_t first = 0; first < 1 << from.bits(); first += kGroup) {
    std::array<uint8_t, kGroup> codes{};
    std::iota(codes.begin(), codes.end(), first);
    alignas(8) std::array<uint8_t, kGroup * 8> results{};
    const bool loses =
        cast_elements(from, to, policy, codes.data(), results.data(), kGroup) != CastCounts{};
    for (int64_t i = 0; i < kGroup * width; ++i)
      tables.planes[i % width][first + i / width] = results[i];
    for (int64_t i = 0; loses && i < kGroup; ++i) {
      const CastCounts counts = cast_elements(from, to, policy, &codes[i], results.data(), 1);
      tables.overflowed[first + i] = static_cast<uint8_t>(counts.overflowed);
      tables.flushed[first + i] = static_cast<uint8_t>(counts.flushed);
      tables.either[first + i] = counts != CastCounts{} ? 1 : 0;
    }
  }
  return tables;
}

// A source of bytes has so few codes that looking each up beats any path of several steps.
CastCounts cast_by_table(const DType& from, const DType& to, Overflow policy, Bytes in,
                         uint8_t* out) {
  constexpr int64_t kLength = 4 * kStrip;
  const CastTables tables = tables_for(from, to, policy);
  const int64_t width = to.row().width();
  const auto count_in = [&](const ByteTable& table, Bytes strip) {
    return table == ByteTable{} ? 0 : sum_looked_up(table, from.bits(), strip);
  };
  std::vector<uint8_t> planes(width == 1 ? 0 : width * kLength);
  CastCounts counts;
  for (int64_t done = 0; done < std::ssize(in); done += kLength) {
    const int64_t length = std::min(kLength, std::ssize(in) - done);
    const Bytes strip = in.subspan(done, length);
    if (count_in(tables.either, strip) > 0)
      counts += {count_in(tables.overflowed, strip), count_in(tables.flushed, strip)};
    if (width == 1) {
      look_up_bytes(tables.planes[0], from.bits(), strip, out + done);
      continue;
    }
    for (int64_t k = 0; k < width; ++k) {
      if (tables.planes[k] != ByteTable{})
        look_up_bytes(tables.planes[k], from.bits(), strip, &planes[k * kLength]);
    }
    copy_strided(planes.data(), out + done * width, {{length, 1, width}, {width, kLength, 1}}, 1);
  }
  return counts;
}

}  // namespace

CastCounts cast_elements(const DType& from, const DType& to, Overflow policy, const uint8_t* in,
                         uint8_t* out, int64_t count) {
  const DType from_part = part_of(from);
  const DType to_part = part_of(to);
  const bool from_complex = from.kind() == DTypeKind::kComplex;
  const bool to_complex = to.kind() == DTypeKind::kComplex;
  if (from_complex && to_complex) {
    return cast_elements(from_part, to_part, policy, in, out, 2 * count);
  }
  // A single step needs no strips.
  if (is_float(from.row(), 32) && to.bits() <= 16 && to.kind() != DTypeKind::kBool) {
    return narrow_from_float32(to.row(), policy, in, out, count);
  }
  if (from.bits() <= 8 && count >= kFewestForTable && to.kind() != DTypeKind::kBool &&
      !is_float(to.row(), 32) && to.bits() <= (from.bits() <= 4 ? 64 : 32)) {
    return cast_by_table(from, to, policy, Bytes(in, count), out);
  }
  CastCounts counts;
  for (int64_t done = 0; done < count; done += kStrip) {
    const int64_t strip = std::min(kStrip, count - done);
    const uint8_t* source = in + done * from.row().width();
    uint8_t* target = out + done * to.row().width();
    if (to.kind() == DTypeKind::kBool) {
      to_bool(from, source, target, strip);
    } else if (from_complex) {
      counts += complex_to_real(from_part, to.row(), policy, source, target, strip);
    } else if (to_complex) {
      counts += real_to_complex(from.row(), to_part.row(), policy, source, target, strip);
    } else {
      counts += cast_real(from.row(), to.row(), policy, source, target, strip);
    }
  }
  return counts;
}

}  // namespace tensorctl
