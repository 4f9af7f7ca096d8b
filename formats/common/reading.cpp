#include "common/reading.h"

#include <algorithm>

#include "core/fail.h"
#include "core/limits.h"
#include "core/path_text.h"
#include "core/shape.h"
#include "core/strings.h"

namespace tensorctl {

std::string read_in_header(Source& source, int64_t start, uint64_t count, std::string_view what) {
  // The sum cannot overflow once the count alone has passed.
  check_header_size(count);
  check_header_size(source.position() - start + count);
  return source.read(static_cast<int64_t>(count), what);
}

bool is_wide_float(const DType& dtype) {
  return dtype.kind() == DTypeKind::kFloat && dtype.bits() > 8;
}

void mark_unreadable(Tensor& tensor, std::string reason) {
  tensor.own_origin().unreadable = std::move(reason);
  tensor.payload.reset();
}

std::string path_beside(const std::string& referrer, std::string_view relative) {
  if (relative.size() > kMaxNameBytes) {
    fail(ErrorKind::kLimit, "it names a file by {} bytes, past the limit of {}; it is damaged",
         relative.size(), kMaxNameBytes);
  }
  while (relative.starts_with("./")) relative.remove_prefix(2);
  const auto steps = split(relative, '/');
  if (steps[0].empty() || relative.find('\0') != relative.npos ||
      std::find(steps.begin(), steps.end(), "..") != steps.end()) {
    fail(ErrorKind::kBadInput,
         "it names the file {}, but may name only files within its own folder", quote(relative));
  }
  if (is_anonymous(referrer)) {
    fail(ErrorKind::kUsage,
         "it names the file {}, but a pipe has no folder to look in; give the path instead",
         quote(relative));
  }
  const std::string folder = folder_of(referrer);
  if (is_web(referrer)) return folder + percent_encoded(relative, true);
  // What a local file names is local too, even if it is spelt as a URL.
  const bool misleads = (folder.empty() && relative == "-") ||
                        (!is_remote(folder) && is_remote(folder + std::string(relative)));
  return (misleads ? "./" : "") + folder + std::string(relative);
}

void fail_files_joined() {
  fail(ErrorKind::kUnsupported,
       "this is several files end to end, as 'cat' makes and as a .distcp file of "
       "torch.distributed.checkpoint is; name the files one by one, or such a checkpoint's folder");
}

void refuse_second_file(std::string_view rest) {
  const size_t start = std::min(rest.find_first_not_of('\0'), rest.size());
  for (const Format* format : all_formats()) {
    if (format->recognise != nullptr && format->recognise(rest.substr(start, kHeadBytes))) {
      fail_files_joined();
    }
  }
}

void check_flags_agree(const Bundle& part, const Reading& reading, std::string_view format) {
  const ReadOptions& options = reading.options;
  const auto refuse = [&](std::string_view option, const std::string& found) {
    throw error_with(
        ErrorKind::kUsage,
        say("`ReadOptions::{}` contradicts the {} header, which says {}; leave it out, or ", option,
            format, found) +
            (format == "sidecar" ? say("remove the sidecar")
                                 : say("pass `ReadOptions::format=raw` to ignore the header")));
  };
  if (options.offset.value_or(0) != 0) refuse("offset", "where the data is");
  if (options.endian && reading.endian && options.endian != reading.endian) {
    refuse("endian", reading.endian == Endian::kBig ? "big" : "little");
  }
  if (!options.dtype && !options.shape) return;
  for (const Tensor& tensor : part.tensors) {
    with_error_context(tensor, [&] {
      if (options.dtype && *options.dtype != tensor.dtype) {
        refuse("dtype", tensor.dtype.name());
      }
      const auto is = [&](const Shape& shape) {
        return fit_shape(*options.shape, element_count(shape)) == shape;
      };
      if (options.shape && !is(tensor.shape) && !is(physical_shape(tensor.shape, tensor.layout))) {
        refuse("shape", to_string(tensor.shape));
      }
    });
  }
}

}  // namespace tensorctl
