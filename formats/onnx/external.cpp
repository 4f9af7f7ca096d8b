#include "onnx/external.h"

#include "common/reading.h"
#include "core/checked.h"
#include "core/strings.h"
#include "onnx/wire.h"
#include "store/store.h"

namespace tensorctl::onnx {
namespace {

int64_t parse_count(const std::string& text, std::string_view key) {
  const int64_t count = text.empty() ? 0 : parse_integer(text).value_or(-1);
  if (count < 0) {
    fail_damaged(fmt::format("its external {} is {}, not a count of bytes", key, quote(text)));
  }
  return count;
}

// Null for an empty file.
std::unique_ptr<Source> open_data_file(const std::string& path) {
  // Asked first, because to open a FIFO would wait for ever.
  if (const PathKind kind = input_kind(path); kind != PathKind::kFile) {
    fail(ErrorKind::kBadInput,
         "its data should be in {}, which {}; put the model's external data beside it", path,
         kind == PathKind::kMissing ? "is missing or out of reach" : "is not a regular file");
  }
  const std::unique_ptr<Source> source = open_source(path);
  return source->size() ? source->seekable_rest() : nullptr;
}

}  // namespace

std::set<std::string> ExternalFiles::paths() const {
  std::set<std::string> paths;
  for (const auto& [path, file] : files_) paths.insert(path);
  return paths;
}

PayloadPtr ExternalFiles::payload(const ExternalPlace& place, int64_t nbytes,
                                  const std::string& tensor) {
  if (place.location.empty()) fail_damaged("its data is external, but has no location");
  const std::string path = path_beside(model_path_, place.location);
  const int64_t offset = parse_count(place.offset, "offset");
  const int64_t length = parse_count(place.length, "length");
  // The length is optional, and ONNX Runtime takes 0 to mean the same as none.
  if (length != 0 && length != nbytes) {
    fail_damaged(
        fmt::format("its shape takes {} bytes, but its external length is {}", nbytes, length));
  }
  if (nbytes == 0) return memory_payload("");
  std::unique_ptr<Source>& file = files_[path];
  if (!file) file = open_data_file(path);
  return with_error_context(path, tensor, [&] {
    if (!file) fail_truncated("the data", checked_add(offset, nbytes), 0);
    file->seek(offset);
    return file->take(nbytes, tensor);
  });
}

}  // namespace tensorctl::onnx
