#include "onnx/numbers.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"

namespace tensorctl::onnx {
namespace {

// A run this short has usually been read already, with the fields around it.
constexpr int64_t kLongestCountedAtOnce = 4096;

std::optional<Range> next_piece(Fields& fields, NumberField wanted) {
  while (const auto field = fields.next()) {
    if (field->number != wanted.number) continue;
    // An entry that is not packed has the same bytes as a packed run of one.
    return field->type == wanted.entry_type ? field->range : field->bytes();
  }
  return {};
}

std::string_view peek_start(Source& source, Range range) {
  source.seek(range.offset);
  return source.peek(std::min(range.size, kBlockBytes));
}

Range without_first(Range range, int64_t count) {
  return {range.offset + count, range.size - count};
}

int64_t count_varints(Source& source, Range piece) {
  int64_t count = 0;
  while (piece.size > 0) {
    const std::string_view bytes = peek_start(source, piece);
    count += std::count_if(bytes.begin(), bytes.end(), [](char c) { return (c & 0x80) == 0; });
    piece = without_first(piece, std::ssize(bytes));
  }
  return count;
}

// Where an entry starts depends on all before it, so the work is done in the claim step.
class NumbersReader final : public Reader {
 public:
  NumbersReader(std::unique_ptr<Source> source, Range message, NumberField field, int64_t count)
      : source_(std::move(source)), fields_(*source_, message), field_(field), left_(count) {}

  Fetch request(Range range, Workspace& workspace) override {
    const MutableBytes out = workspace.take(range.size);
    if (field_.entry_bits % 8 == 0) {
      fill_whole_bytes(out);
    } else {
      fill_bits(out);
    }
    if (left_ == 0 && refill()) fail_damaged("it has more values than its shape takes");
    return [out] { return out; };
  }

 private:
  void fill_whole_bytes(MutableBytes out) {
    const size_t width = field_.entry_bits / 8;
    for (size_t at = 0; at < out.size(); at += width) {
      const uint64_t entry = next_entry();
      std::memcpy(&out[at], &entry, width);
    }
  }

  // Ranges end where an entry does, except the last, which is padded with zeros.
  void fill_bits(MutableBytes out) {
    const uint64_t mask = (uint64_t{1} << field_.entry_bits) - 1;
    uint64_t pending = 0;
    int64_t pending_bits = 0;
    for (uint8_t& byte : out) {
      for (; pending_bits < 8 && left_ > 0; pending_bits += field_.entry_bits) {
        pending |= (next_entry() & mask) << pending_bits;
      }
      byte = static_cast<uint8_t>(pending);
      pending >>= 8;
      pending_bits -= 8;
    }
  }

  uint64_t next_entry() {
    if (buffered_.size() < kLongestVarint && !refill()) {
      fail_damaged("it has fewer values than its shape takes");
    }
    --left_;
    if (field_.entry_type == WireType::varint) return take_varint(buffered_);
    const size_t width = field_.entry_bits / 8;
    if (buffered_.size() < width) fail_damaged("a number is cut short");
    uint64_t entry = 0;
    std::memcpy(&entry, buffered_.data(), width);
    buffered_.remove_prefix(width);
    return entry;
  }

  // Whether any entry is left.
  bool refill() {
    unread_ = {unread_.offset - std::ssize(buffered_), unread_.size + std::ssize(buffered_)};
    buffered_ = {};
    while (unread_.size == 0) {
      const std::optional<Range> piece = next_piece(fields_, field_);
      if (!piece) return false;
      unread_ = *piece;
    }
    buffered_ = peek_start(*source_, unread_);
    unread_ = without_first(unread_, std::ssize(buffered_));
    return true;
  }

  std::unique_ptr<Source> source_;
  Fields fields_;
  NumberField field_;
  int64_t left_;
  std::string_view buffered_;  // the next bytes of the current piece
  Range unread_;               // the rest of that piece
};

class NumbersPayload final : public Payload {
 public:
  NumbersPayload(std::shared_ptr<const Source> file, Range message, NumberField field,
                 int64_t count)
      : Payload(ceil_div(checked_mul(count, field.entry_bits), 8)),
        file_(std::move(file)),
        message_(message),
        field_(field),
        count_(count) {}

  AccessPattern access_pattern() const override {
    const int64_t unit = std::lcm(field_.entry_bits, int64_t{8}) / 8;
    return {.unit = unit, .block = round_down_to_nonzero(kBlockBytes, unit)};
  }

  std::unique_ptr<Reader> open(const Context&) const override {
    return std::make_unique<NumbersReader>(file_->window({0, message_.end()}), message_, field_,
                                           count_);
  }

  void describe(std::vector<std::string>& steps) const override {
    steps.push_back(fmt::format("decode {} protobuf numbers from {}", count_, file_->name()));
  }

 private:
  std::shared_ptr<const Source> file_;
  Range message_;
  NumberField field_;
  int64_t count_;
};

}  // namespace

Tally tally_numbers(Source& source, Range message, NumberField field, Counting counting) {
  Tally tally;
  const auto add = [&](int64_t fewest, int64_t most) {
    tally.fewest += fewest;
    tally.most += most;
  };
  for (Fields fields(source, message); const auto piece = next_piece(fields, field);) {
    if (field.entry_type != WireType::varint) {
      const int64_t width = field.entry_bits / 8;
      if (piece->size % width != 0) fail_damaged("a number is cut short");
      tally.verbatim = tally.most == 0 ? piece : std::nullopt;
      add(piece->size / width, piece->size / width);
    } else if (counting == Counting::kExact || piece->size <= kLongestCountedAtOnce) {
      const int64_t count = count_varints(source, *piece);
      add(count, count);
    } else {
      add(ceil_div(piece->size, kLongestVarint), piece->size);
    }
  }
  return tally;
}

PayloadPtr numbers_payload(Source& source, std::shared_ptr<const Source> file, Range message,
                           NumberField field, const Tally& tally, int64_t count) {
  if (!tally.verbatim) {
    return std::make_shared<NumbersPayload>(std::move(file), message, field, count);
  }
  source.seek(tally.verbatim->offset);
  return source.take(tally.verbatim->size, {});
}

}  // namespace tensorctl::onnx
