#include "detect.h"

#include <algorithm>
#include <array>

#include "common/reading.h"
#include "containers/zstd/frames.h"
#include "core/fail.h"
#include "core/shape.h"
#include "core/strings.h"
#include "npy/npy.h"
#include "picture/picture.h"
#include "raw/raw.h"
#include "raw/sidecar.h"
#include "safetensors/safetensors.h"
#include "store/store.h"
#include "tensor/tensor_format.h"

namespace tensorctl {
namespace {

struct Impostor {
  std::string_view start;  // in lower case
  std::string_view verdict;
};

constexpr std::string_view kWebPage =
    "this is an HTML page, not tensors; the download probably met an error or a login page, so "
    "check the URL (on Hugging Face, /resolve/ and not /blob/) and your access";

constexpr std::string_view kJpeg = "this is a JPEG picture; for its pixels, give no dtype";

constexpr std::array<Impostor, 12> kImpostors = {{
    {"\x89png\r\n\x1a", "this is a PNG picture; for its pixels, give no dtype"},
    {"\xff\xd8\xff\xe0", kJpeg},
    {"\xff\xd8\xff\xe1", kJpeg},
    {"\xff\xd8\xff\xdb", kJpeg},
    {"version https://git-lfs",
     "this is a Git LFS pointer, not the file itself; run 'git lfs pull' to fetch it"},
    {"<!doctype html", kWebPage},
    {"<html", kWebPage},
    {"<?xml",
     "this is XML, not tensors; a storage server probably sent an error, so check the URL"},
    {"\x89hdf\r\n\x1a",
     "this is HDF5, which tensorctl does not read; export the arrays to npz or safetensors"},
    {"\x1f\x8b\x08", "this is gzip data; unpack it first, as in 'gzip -dc FILE | tensorctl ...'"},
    {"\xfd"
     "7zxz",
     "this is xz data; unpack it first, as in 'xz -dc FILE | tensorctl ...'"},
    {"bzh91ay&sy", "this is bzip2 data; unpack it first, as in 'bzip2 -dc FILE | tensorctl ...'"},
}};

// Empty if `head` starts none of them.
std::string_view impostor_in(std::string_view head) {
  const std::string start = lower_case(trim(without_utf8_mark(head)));
  for (const Impostor& impostor : kImpostors) {
    if (start.starts_with(impostor.start)) return impostor.verdict;
  }
  return {};
}

bool looks_like_text(std::string_view head) {
  head = without_utf8_mark(head);
  const auto is_plain = [](char c) { return is_space(c) || (c > ' ' && c < '\x7f'); };
  return std::all_of(head.begin(), head.end(), is_plain) &&
         std::any_of(head.begin(), head.end(), is_digit) &&
         head.find_first_of(",;. \t\n") != head.npos;
}

// A dtype alone fits any bytes, so it is no sign that they are an array.
void check_is_headerless(const Source& source, std::string_view head, const ReadOptions& options,
                         const Context& context) {
  const std::optional<Shape>& shape = options.shape ? options.shape : options.default_shape;
  if (options.offset.value_or(0) != 0) return;
  const bool size_is_given = shape && std::find(shape->begin(), shape->end(), -1) == shape->end();
  if (const std::string_view verdict = impostor_in(head); !verdict.empty() && !size_is_given) {
    fail(ErrorKind::kBadInput,
         "{} (or, to take its bytes as they are, pass `ReadOptions::format=raw`)", verdict);
  }
  if (looks_like_text(head)) {
    note(context,
         "{}: this looks like text, but its bytes are read as a raw array; for the numbers that it "
         "spells, pass `ReadOptions::format=csv` or json",
         source.name());
  }
}

// With a dtype, a picture is still read as one unless the flags describe the file's own bytes.
bool asks_for_bytes(const Source& source, std::string_view head, const ReadOptions& options) {
  if (!kPngFormat.recognise(head) && !kJpegFormat.recognise(head)) return true;
  if (options.offset.value_or(0) != 0) return true;
  const std::optional<Shape>& shape = options.shape ? options.shape : options.default_shape;
  return shape && !has_free_extent(*shape) &&
         (!source.size() || source.size() == array_bytes(*options.dtype, *shape));
}

const Format& readable(const Format* format) {
  if (format->read != nullptr) return *format;
  fail(ErrorKind::kUnsupported,
       "the format {} is only written; give the file that it was made from", format->name);
}

}  // namespace

void refuse_impostor(std::string_view head) {
  if (head.find_first_not_of('\0') == head.npos) {
    fail(ErrorKind::kBadInput,
         "the input starts with nothing but zeros, as a download or copy that never finished does; "
         "fetch it again (or, for a headerless array, give `ReadOptions::dtype`)");
  }
  if (const std::string_view verdict = impostor_in(head); !verdict.empty()) {
    fail(ErrorKind::kBadInput, "{}", verdict);
  }
}

bool is_zstd_wrapped(Source& source, const ReadOptions& options) {
  const std::string& path = source.name();
  if (!starts_like_zstd(source.peek(4))) return false;
  // Raw bytes can start with anything.
  const Format* format =
      options.format.empty() ? format_for_path(path) : &format_named(options.format);
  return without_zstd_suffix(path) != path || (format != &kRawFormat && !has_sidecar(path));
}

bool has_magic_number(const std::string& path, bool by_request_too) {
  try {
    const std::unique_ptr<Source> source = open_source(path);
    const std::string_view head = source->peek(kHeadBytes);
    const auto formats = all_formats();
    return std::any_of(formats.begin(), formats.end(), [&](const Format* format) {
      return format != &kSafetensorsFormat && format->recognise != nullptr &&
             (by_request_too || !format->is_by_request) && format->recognise(head);
    });
  } catch (const Error&) {
    return true;  // so that whoever reads it reports why it cannot be opened
  }
}

const Format& detect_format(Source& source, const ReadOptions& options, const Context& context) {
  const Format* by_name =
      options.format.empty() ? format_for_path(without_zstd_suffix(source.name())) : nullptr;
  const Format* asked = options.format.empty() ? nullptr : &format_named(options.format);
  if (asked == &kRawFormat || by_name == &kRawFormat) return kRawFormat;
  if (asked == nullptr && has_sidecar(source.name())) return kRawFormat;

  const std::string head(source.peek(kHeadBytes));
  const bool is_bytes = options.dtype && asks_for_bytes(source, head, options);
  const bool described = asked == nullptr && options.dtype &&
                         (by_name == nullptr || (by_name->is_by_request && is_bytes));
  // An empty file can be an empty array, but an empty pipe is more likely a failure upstream.
  if (head.empty() && !(described && source.name() != "-")) {
    fail(ErrorKind::kBadInput, "the input is empty; check the command or download that made it");
  }
  if (asked != nullptr) return readable(asked);
  for (const Format* format : all_formats()) {
    if (format->recognise != nullptr && format->recognise(head) &&
        !(format->is_by_request && is_bytes))
      return *format;
  }
  if (by_name == nullptr && starts_like_header(head)) return kTensorFormat;
  if (described) {
    check_is_headerless(source, head, options, context);
    return kRawFormat;
  }
  if (by_name == nullptr && options.allows_dumps && impostor_in(head).empty() &&
      !looks_like_text(head))
    return kRawFormat;
  refuse_impostor(head);
  if (by_name != nullptr) return readable(by_name);
  fail(ErrorKind::kBadInput,
       "the format is not recognised; name it with `ReadOptions::format`, or describe a headerless "
       "array with `ReadOptions::dtype` and `ReadOptions::shape`");
}

const Format* detect_next_part(Source& source) {
  const std::string_view head = source.peek(kHeadBytes);
  if (kNpyFormat.recognise(head)) return &kNpyFormat;
  return starts_like_header(head) ? &kTensorFormat : nullptr;
}

}  // namespace tensorctl
