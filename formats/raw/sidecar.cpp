#include "raw/sidecar.h"

#include "core/fail.h"
#include "raw/raw.h"
#include "store/json_file.h"
#include "store/store.h"
#include "tensor/entry.h"

namespace tensorctl {

std::string sidecar_path(const std::string& path) { return path + ".json"; }

bool has_sidecar(const std::string& path) {
  // Asking a server takes time, and a file with a header of its own is taken at its word there.
  const Format* named = is_remote(path) ? format_for_path(path) : nullptr;
  if (named != nullptr && named != &kRawFormat) return false;
  if (path == "-" || input_kind(sidecar_path(path)) != PathKind::kFile) return false;
  if (format_for_path(path) == &kRawFormat) return true;
  try {
    // Another program's JSON may be huge, and is not worth parsing then.
    constexpr int64_t kLargest = 1 << 20;
    if (open_source(sidecar_path(path))->size() > kLargest) return false;
    read_sidecar(path, "");
    return true;
  } catch (const Error&) {
    return false;
  }
}

Tensor read_sidecar(const std::string& path, const std::string& default_name) {
  return with_error_context(sidecar_path(path), {}, [&] {
    const JsonDocument header = read_json_file(*open_source(sidecar_path(path)), "the sidecar");
    return read_short_form(header.root(), default_name);
  });
}

std::string sidecar_text(const Tensor& tensor) {
  if (tensor.dtype.kind() == DTypeKind::kOpaque && tensor.dtype.block() > 1) {
    fail(ErrorKind::kUnsupported, "a sidecar cannot describe the blocks of {}; write .tensor",
         tensor.dtype.name());
  }
  return entry_members(tensor).line();
}

}  // namespace tensorctl
