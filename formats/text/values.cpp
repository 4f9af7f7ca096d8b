#include "text/values.h"

#include <cmath>

#include "core/strings.h"
#include "ops/values/elements.h"
#include "text/numbers.h"

namespace tensorctl {
namespace {

constexpr size_t kPendingBytes = 256 << 10;

[[noreturn]] void fail_inexact(std::string_view text, Place place) {
  fail_at(place,
          "the other values make this float64, which cannot hold the integer {} exactly; pass "
          "`ReadOptions::dtype=float64` to round it",
          quote(text));
}

}  // namespace

void fail_not_a_number(std::string_view text, Place place, std::string_view remedy) {
  fail_at(place, "{} is not a number; {}", quote(text), remedy);
}

Values::Values(const Reading& reading)
    : reading_(reading),
      named_(reading.options.dtype),
      part_(named_ ? part_of(*named_) : builtin_dtype("float64")),
      pending_(kPendingBytes + sizeof(uint64_t)) {}

bool Values::add(std::string_view text, Place place) {
  if (text.size() > kMaxValueBytes) {
    fail(ErrorKind::kLimit,
         "line {}, column {}: a value is longer than the limit of {} bytes; check the separators",
         place.line, place.column, kMaxValueBytes);
  }
  if (named_ ? add_named(text, place) : add_inferred(text, place)) return true;
  if (parse_truth(text)) {
    fail_at(place, "{} is not a number; pass `ReadOptions::dtype=bool`, or write 1 and 0",
            quote(text));
  }
  if (split_complex(text) && (text.ends_with('i') || text.find('j') != text.npos)) {
    fail_at(place, "{} is complex; pass `ReadOptions::dtype=complex64` or complex128", quote(text));
  }
  return false;
}

DType Values::dtype() const {
  if (named_) return *named_;
  if (seen_ == Seen::kIntegers) return builtin_dtype(above_int64_ ? "uint64" : "int64");
  return builtin_dtype(seen_ == Seen::kTruths ? "bool" : "float64");
}

PayloadPtr Values::finish() {
  flush();
  if (flushed_ > 0) {
    note(reading_.context, "{}: {} became zero, being too small for {}", reading_.source.name(),
         counted(flushed_, "nonzero value"), dtype().name());
  }
  return packed(spool_.finish(), dtype());
}

bool Values::add_inferred(std::string_view text, Place place) {
  // Only a float is ever written as -0.
  if (is_integer_text(text) && text != "-0") {
    add_integer(text, place);
  } else if (const std::optional<uint64_t> code = float_code(text, place)) {
    move_on_to(Seen::kFloats, text, place);
    append(*code, 8);
  } else if (const std::optional<bool> truth = parse_truth(text)) {
    move_on_to(Seen::kTruths, text, place);
    append(*truth ? 1 : 0, 1);
  } else {
    return false;
  }
  return true;
}

void Values::add_integer(std::string_view text, Place place) {
  const bool negative = text[0] == '-';
  uint64_t magnitude = 0;
  constexpr uint64_t kSignBit = uint64_t{1} << 63;
  if (!reads_as(text.substr(negative ? 1 : 0), magnitude) || (negative && magnitude > kSignBit)) {
    fail_at(place,
            "the integer {} fits neither int64 nor uint64; pass `ReadOptions::dtype=float64` to "
            "round it",
            quote(text));
  }
  const bool fits_float =
      magnitude >> 53 == 0 || magnitude >> std::countr_zero(magnitude) >> 53 == 0;
  if (seen_ == Seen::kFloats) {
    if (!fits_float) fail_inexact(text, place);
    const auto value = static_cast<double>(magnitude);
    return append(std::bit_cast<uint64_t>(negative ? -value : value), 8);
  }
  move_on_to(Seen::kIntegers, text, place);
  const auto remember = [&](std::optional<Example>& first) {
    if (!first) first = Example{std::string(text), place};
  };
  if (!fits_float) remember(not_a_float_);
  if (negative && magnitude != 0) remember(negative_);
  if (!negative && magnitude >= kSignBit) remember(above_int64_);
  if (negative_ && above_int64_) {
    fail_at(
        place,
        "no integer dtype holds both {} and {}; pass `ReadOptions::dtype=float64` to round them",
        negative_->text, above_int64_->text);
  }
  append(negative ? -magnitude : magnitude, 8);
}

void Values::move_on_to(Seen seen, std::string_view text, Place place) {
  if (seen == seen_) return;
  if (seen_ != Seen::kNothing && (seen == Seen::kTruths || seen_ == Seen::kTruths)) {
    fail_at(
        place,
        "{} mixes numbers with true and false; write one kind, or pass `ReadOptions::dtype=bool`",
        quote(text));
  }
  if (seen_ == Seen::kIntegers) turn_integers_into_floats();
  seen_ = seen;
}

void Values::turn_integers_into_floats() {
  if (not_a_float_) fail_inexact(not_a_float_->text, not_a_float_->place);
  flush();
  const auto process = [this](const Block& block, Workspace&) -> Commit {
    for (size_t at = 0; at < block.bytes.size(); at += 8) {
      uint8_t* value = &block.bytes[at];
      store(value, above_int64_ ? static_cast<double>(load<uint64_t>(value))
                                : static_cast<double>(load<int64_t>(value)));
    }
    return [this, bytes = block.bytes] { spool_.write(bytes); };
  };
  scan(reading_.context, {.payload = spool_.finish(), .unit = 8, .process = process});
}

bool Values::add_named(std::string_view text, Place place) {
  const DTypeRow& part = part_.row();
  if (named_->kind() == DTypeKind::kComplex) {
    const std::optional<ComplexText> parts = split_complex(text);
    if (!parts) return false;
    append(float_code(parts->real, place).value(), part.width());
    append(float_code(parts->imaginary, place).value(), part.width());
    return true;
  }
  const std::optional<uint64_t> code =
      part.kind == DTypeKind::kFloat ? float_code(text, place) : integer_code(text, place);
  if (code) append(*code, part.width());
  return code.has_value();
}

std::optional<uint64_t> Values::float_code(std::string_view text, Place place) {
  const DTypeRow& dtype = part_.row();
  if (float value = 0; dtype.bits == 32 && reads_as(text, value)) {
    return std::bit_cast<uint32_t>(value);
  }
  const std::optional<Real> real = parse_real(text);
  if (!real) return {};
  if (real->overflowed) fail_range(text, place);
  if (real->value == 0 && has_nonzero_digit(text)) ++flushed_;
  if (dtype.bits == 64) return std::bit_cast<uint64_t>(real->value);
  CastCounts counts;
  const uint64_t code =
      encode_real(dtype, without_false_tie(dtype, text, real->value), Overflow::kAllow, counts);
  if (counts.overflowed > 0) fail_range(text, place);
  flushed_ += counts.flushed;
  return code;
}

std::optional<uint64_t> Values::integer_code(std::string_view text, Place place) const {
  const DTypeRow& dtype = part_.row();
  const bool is_bool = dtype.kind == DTypeKind::kBool;
  const uint64_t highest = is_bool ? 1 : dtype.highest();
  if (int64_t value = 0; reads_as(text, value)) {
    if (value < dtype.lowest() || (value > 0 && static_cast<uint64_t>(value) > highest)) {
      fail_range(text, place);
    }
    return static_cast<uint64_t>(value) & dtype.mask();
  }
  if (const std::optional<bool> truth = parse_truth(text); truth && is_bool) return *truth ? 1 : 0;
  if (!parse_real(text)) return {};
  // NumPy writes integers as 1.000000000000000000e+00.
  Exact value = 0;
  if (!reads_as(text, value)) fail_range(text, place);
  if (value != std::trunc(value)) {
    fail_at(place,
            "{} is not an integer, as {} needs; leave out `ReadOptions::dtype`, and cast with "
            "`ModelCast::to`",
            quote(text), dtype.name);
  }
  if (value < dtype.lowest() || value > highest) fail_range(text, place);
  CastCounts counts;
  return encode_real(dtype, value, Overflow::kAllow, counts);
}

void Values::fail_range(std::string_view text, Place place) const {
  if (part_.name() == "float64")
    fail_at(place, "{} does not fit float64; correct it, or write inf", quote(text));
  fail_at(place, "{} does not fit {}; correct it, or name a wider type with `ReadOptions::dtype`",
          quote(text), part_.name());
}

void Values::append(uint64_t code, int64_t width) {
  store(&pending_[pending_size_], code);
  pending_size_ += width;
  if (pending_size_ >= kPendingBytes) flush();
}

void Values::flush() { spool_.write(Bytes(pending_).first(std::exchange(pending_size_, 0))); }

}  // namespace tensorctl
