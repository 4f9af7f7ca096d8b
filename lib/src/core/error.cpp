#include "tensorctl/error.h"

#include "core/message.h"
#include "core/strings.h"
#include "tensorctl/text.h"

namespace tensorctl {

Error::Error(ErrorKind kind, std::string cause, std::string file, std::optional<std::string> tensor,
             std::vector<Remedy> remedies)
    : kind_(kind),
      cause_(std::move(cause)),
      file_(std::move(file)),
      tensor_(std::move(tensor)),
      remedies_(std::move(remedies)) {
  add_context({});
}

Error Error::reworded(const Vocabulary& vocabulary) const {
  Error error = error_with(kind_, in_words(message_of(*this), vocabulary), file_, tensor_);
  error.excerpt_ = excerpt_;
  return error;
}

void Error::add_context(const std::string& file, const std::optional<std::string>& tensor) {
  if (file_.empty()) file_ = file;
  if (!tensor_) tensor_ = tensor;
  std::string line = file_.empty() ? "" : file_ + ": ";
  if (tensor_) line += "tensor " + quote(*tensor_) + ": ";
  line_ = printable(line + cause_);
}

}  // namespace tensorctl
