#include "onnx/wire.h"

#include <algorithm>
#include <protozero/varint.hpp>

#include "core/checked.h"
#include "core/limits.h"

namespace tensorctl::onnx {
namespace {

constexpr uint64_t kLargestFieldNumber = (1 << 29) - 1;

void expect_type(const Field& field, WireType type, std::string_view what) {
  if (field.type == type) return;
  fail_damaged(
      fmt::format("field {} at byte {} should be {}", field.number, field.range.offset, what));
}

void append_dim(uint64_t value, Shape& shape) {
  const auto dim = static_cast<int64_t>(value);
  if (dim < 0) fail_damaged(fmt::format("a dimension is {}, but none may be negative", dim));
  if (shape.size() == kMaxRank) {
    fail(ErrorKind::kLimit, "the rank is past the limit of {}; reshape the tensor", kMaxRank);
  }
  shape.push_back(dim);
}

}  // namespace

void fail_damaged(std::string_view cause) {
  fail(ErrorKind::kBadInput, "{}; the file is damaged or is not ONNX, so fetch or export it again",
       cause);
}

int64_t Field::integer() const {
  expect_type(*this, WireType::varint, "an integer");
  return static_cast<int64_t>(value);
}

Range Field::bytes() const {
  expect_type(*this, WireType::length_delimited, "a string or a message");
  return range;
}

uint64_t take_varint(std::string_view& bytes) {
  const char* next = bytes.data();
  try {
    const uint64_t value = protozero::decode_varint(&next, next + bytes.size());
    bytes.remove_prefix(next - bytes.data());
    return value;
  } catch (const protozero::exception&) {
    fail_damaged("a number is cut short or takes more than 10 bytes");
  }
}

Range Fields::advance(uint64_t count) {
  if (count > static_cast<uint64_t>(message_.end() - at_)) {
    // Only the outermost message can be cut: each of the others fitted within it.
    if (message_.offset == 0 && count < uint64_t{1} << 62) {
      fail_truncated("a field", checked_add(at_, static_cast<int64_t>(count)), message_.end());
    }
    fail_damaged(fmt::format("a field of {} bytes at byte {} overruns its message", count, at_));
  }
  const Range range{at_, static_cast<int64_t>(count)};
  at_ = range.end();
  return range;
}

uint64_t Fields::varint() {
  source_.seek(at_);
  std::string_view bytes = source_.peek(std::min<size_t>(kLongestVarint, message_.end() - at_));
  // One byte more than there is if the last one is missing, which advance() reports.
  size_t length = 1;
  while (length <= bytes.size() && length < kLongestVarint && (bytes[length - 1] & 0x80) != 0) {
    ++length;
  }
  advance(length);
  return take_varint(bytes);
}

std::optional<Field> Fields::next() {
  if (at_ == message_.end()) return {};
  const int64_t start = at_;
  const uint64_t tag = varint();
  if (tag >> 3 == 0 || tag >> 3 > kLargestFieldNumber) {
    fail_damaged(fmt::format("byte {} does not start a protobuf field", start));
  }
  Field field{.number = static_cast<uint32_t>(tag >> 3), .type = static_cast<WireType>(tag & 7)};
  switch (field.type) {
    case WireType::varint:
      field.range.offset = at_;
      field.value = varint();
      field.range.size = at_ - field.range.offset;
      break;
    case WireType::fixed32:
      field.range = advance(4);
      break;
    case WireType::fixed64:
      field.range = advance(8);
      break;
    case WireType::length_delimited:
      field.range = advance(varint());
      break;
    default:
      fail_damaged(
          fmt::format("the field at byte {} has the unknown wire type {}", start, tag & 7));
  }
  return field;
}

std::string read_text(Source& source, Range range, int64_t limit, std::string_view what) {
  if (range.size > limit) {
    fail(ErrorKind::kLimit, "{} of {} bytes is past the limit of {}; the file is probably damaged",
         what, range.size, limit);
  }
  source.seek(range.offset);
  return source.read(range.size, what);
}

std::string read_name(Source& source, Range range) {
  return read_text(source, range, kMaxNameBytes, "a name");
}

MetadataEntry read_pair(Source& source, Range message) {
  constexpr uint32_t kKey = 1;
  constexpr uint32_t kValue = 2;
  MetadataEntry pair;
  for (Fields fields(source, message); const auto field = fields.next();) {
    if (field->number != kKey && field->number != kValue) continue;
    (field->number == kKey ? pair.key : pair.value) =
        read_text(source, field->bytes(), kMaxHeaderBytes, "a string");
  }
  return pair;
}

void append_dims(Source& source, const Field& field, Shape& shape) {
  if (field.type == WireType::varint) return append_dim(field.value, shape);
  // More than this is past the limit on ranks, which append_dim reports.
  constexpr size_t kEnough = (kMaxRank + 1) * kLongestVarint;
  source.seek(field.bytes().offset);
  std::string_view packed = source.peek(std::min<size_t>(field.range.size, kEnough));
  while (!packed.empty()) append_dim(take_varint(packed), shape);
}

}  // namespace tensorctl::onnx
