#include "raw/sidecar.h"

#include "common/reading.h"
#include "core/fail.h"
#include "io/paths.h"
#include "raw/raw.h"
#include "tensor/entry.h"

namespace tensorctl {
namespace {

JsonDocument parse_sidecar(const std::string& path) {
  constexpr size_t kLargest = 1 << 20;
  return {open_source(sidecar_path(path))->peek(kLargest), "the sidecar"};
}

}  // namespace

std::string sidecar_path(const std::string& path) { return path + ".json"; }

bool has_sidecar(const std::string& path) {
  if (path == "-" || path_kind(sidecar_path(path)) != PathKind::kFile) return false;
  if (format_for_path(path) == &kRawFormat) return true;
  try {
    read_sidecar(path, "");
    return true;
  } catch (const Error&) {
    return false;
  }
}

Tensor read_sidecar(const std::string& path, const std::string& default_name) {
  return concerning(sidecar_path(path), {},
                    [&] { return read_short_form(parse_sidecar(path).root(), default_name); });
}

std::string sidecar_text(const Tensor& tensor) {
  if (tensor.dtype.kind() == DTypeKind::kOpaque && tensor.dtype.block() > 1) {
    fail(ErrorKind::kUnsupported, "a sidecar cannot describe the blocks of {}; write .tensor",
         tensor.dtype.name());
  }
  return "{" + entry_members(tensor) + "}\n";
}

}  // namespace tensorctl
