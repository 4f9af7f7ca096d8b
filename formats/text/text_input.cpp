#include "text/text_input.h"

#include <array>

#include "core/strings.h"

namespace tensorctl {
namespace {

using namespace std::string_view_literals;

constexpr size_t kChunkBytes = 256 << 10;

struct Encoding {
  std::string_view mark;
  size_t unit_bytes;
  bool big_endian;
};

// UTF-32 comes first, as its little-endian mark starts with that of UTF-16.
constexpr std::array<Encoding, 5> kEncodings = {{
    {"\xff\xfe\0\0"sv, 4, false},
    {"\0\0\xfe\xff"sv, 4, true},
    {"\xff\xfe", 2, false},
    {"\xfe\xff", 2, true},
    {"\xef\xbb\xbf", 1, false},
}};

Encoding encoding_of(std::string_view head) {
  for (const Encoding& encoding : kEncodings) {
    if (head.starts_with(encoding.mark)) return encoding;
  }
  // Without a mark, UTF-16 shows in the zero half of its first character.
  const bool wide = head.size() >= 2 && (head[0] == '\0') != (head[1] == '\0');
  return {"", wide ? size_t{2} : size_t{1}, wide && head[0] == '\0'};
}

}  // namespace

TextInput::TextInput(Source& source) : source_(source) {
  const Encoding encoding = encoding_of(source.peek(4));
  unit_bytes_ = encoding.unit_bytes;
  big_endian_ = encoding.big_endian;
  source.skip(std::ssize(encoding.mark));
}

bool TextInput::extend() {
  const std::string_view bytes = source_.peek(kChunkBytes);
  if (bytes.empty()) return false;
  text_.erase(0, std::exchange(used_, 0));
  const size_t start = text_.size();
  if (unit_bytes_ == 1) text_ += bytes;
  source_.skip(static_cast<int64_t>(unit_bytes_ == 1 ? bytes.size() : append_wide(bytes)));
  if (text_.find('\0', start) != text_.npos) {
    fail(ErrorKind::kBadInput,
         "this is not text, as it has zero bytes; export it as CSV, or name its format with "
         "--in-format");
  }
  unify_line_ends(start);
  return true;
}

uint32_t TextInput::unit_at(std::string_view bytes, size_t offset) const {
  uint32_t unit = 0;
  for (size_t i = 0; i < unit_bytes_; ++i) {
    unit =
        unit << 8 | static_cast<uint8_t>(bytes[offset + (big_endian_ ? i : unit_bytes_ - 1 - i)]);
  }
  return unit;
}

size_t TextInput::append_wide(std::string_view bytes) {
  if (bytes.size() < unit_bytes_) {
    fail(ErrorKind::kBadInput,
         "truncated: the UTF-{} text ends within a character; copy or save it again",
         8 * unit_bytes_);
  }
  size_t offset = 0;
  for (; offset + unit_bytes_ <= bytes.size(); offset += unit_bytes_) {
    // No number has a character that takes surrogates, so those need not be paired up.
    const uint32_t unit = unit_at(bytes, offset);
    append_utf8(text_, unit < 0xd800 || (unit >= 0xe000 && unit <= 0xffff) ? unit : 0xfffd);
  }
  return offset;
}

void TextInput::unify_line_ends(size_t from) {
  if (!after_return_ && text_.find('\r', from) == text_.npos) return;
  size_t kept = from;
  for (size_t i = from; i < text_.size(); ++i) {
    const char c = text_[i];
    if (c != '\n' || !after_return_) text_[kept++] = c == '\r' ? '\n' : c;
    after_return_ = c == '\r';
  }
  text_.resize(kept);
}

}  // namespace tensorctl
