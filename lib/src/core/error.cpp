#include "tensorctl/error.h"

#include "core/strings.h"
#include "tensorctl/text.h"

namespace tensorctl {

Error::Error(ErrorKind kind, std::string cause, std::string file, std::optional<std::string> tensor)
    : kind_(kind), cause_(std::move(cause)), file_(std::move(file)), tensor_(std::move(tensor)) {
  add_context({});
}

void Error::add_context(const std::string& file, const std::optional<std::string>& tensor) {
  if (file_.empty()) file_ = file;
  if (!tensor_) tensor_ = tensor;
  std::string line = file_.empty() ? "" : file_ + ": ";
  if (tensor_) line += "tensor " + quote(*tensor_) + ": ";
  line_ = printable(line + cause_);
}

}  // namespace tensorctl
