#include "text/text_input.h"

#include <iconv.h>

#include <array>
#include <utility>

#include "common/reading.h"
#include "core/limits.h"
#include "core/utf8.h"
#include "store/store.h"
#include "tensorctl/files.h"

namespace tensorctl {
namespace {

using namespace std::string_view_literals;

constexpr size_t kChunkBytes = 256 << 10;

struct Encoding {
  std::string_view mark;
  const char* name;  // iconv's
};

// UTF-32 comes first, as its little-endian mark starts with that of UTF-16.
constexpr std::array<Encoding, 4> kWideEncodings = {{
    {"\xff\xfe\0\0"sv, "UTF-32"},
    {"\0\0\xfe\xff"sv, "UTF-32"},
    {"\xff\xfe", "UTF-16"},
    {"\xfe\xff", "UTF-16"},
}};

}  // namespace

TextInput::TextInput(Source& source) : source_(source) {
  if (source.peek(kUtf8Mark.size()) == kUtf8Mark) {
    source.skip(kUtf8Mark.size());
    return;
  }
  for (const Encoding& encoding : kWideEncodings) {
    if (source.peek(encoding.mark.size()) != encoding.mark) continue;
    encoding_ = encoding.name;
    iconv_t converter = iconv_open("UTF-8", encoding_);
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      fail(ErrorKind::kUnsupported, "this system cannot read {}; save the text as UTF-8",
           encoding_);
    }
    converter_.reset(converter, iconv_close);
    return;
  }
}

bool TextInput::extend() {
  const std::string_view bytes = source_.peek(kChunkBytes);
  if (bytes.empty()) return false;
  text_.erase(0, std::exchange(used_, 0));
  const size_t start = text_.size();
  if (!converter_) text_ += bytes;
  source_.skip(static_cast<int64_t>(converter_ ? append_converted(bytes) : bytes.size()));
  if (text_.find('\0', start) != text_.npos) {
    fail(ErrorKind::kBadInput,
         "this has zero bytes, so it is not text, or is UTF-16 without a byte order mark; save it "
         "as UTF-8, or name its format with `ReadOptions::format`");
  }
  unify_line_ends(start);
  return true;
}

size_t TextInput::append_converted(std::string_view bytes) {
  char* in = const_cast<char*>(bytes.data());  // iconv does not write there
  size_t in_left = bytes.size();
  size_t out_left = 2 * bytes.size();
  text_.resize(text_.size() + out_left);
  char* out = text_.data() + text_.size() - out_left;
  iconv(converter_.get(), &in, &in_left, &out, &out_left);
  text_.resize(text_.size() - out_left);
  // It stops before a character that is cut or broken, so the next call begins with that.
  if (in_left == bytes.size()) {
    fail(
        ErrorKind::kBadInput,
        "the {} text is truncated or broken within the character at byte {}; copy or save it again",
        encoding_, source_.position());
  }
  return bytes.size() - in_left;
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

std::string read_text_file(const std::string& path) {
  return with_error_context(path, {}, [&] {
    const std::unique_ptr<Source> source = open_source(path);
    TextInput input(*source);
    while (input.extend()) check_header_size(input.window().size());
    if (!is_utf8(input.window()))
      fail(ErrorKind::kBadInput, "this text is not UTF-8; save it as that");
    return std::string(input.window());
  });
}

}  // namespace tensorctl
