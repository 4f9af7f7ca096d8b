// Steps that the readers of all formats share.
#pragma once

#include "core/message.h"
#include "format.h"
#include "tensorctl/error.h"

namespace tensorctl {

// The next `count` bytes of a header that began at `start`, unless they would take it past the
// limit. `what` is as in Source::read.
std::string read_in_header(Source& source, int64_t start, uint64_t count, std::string_view what);

// In a quantized model, such a tensor is never codes.
bool is_wide_float(const DType& dtype);

// Makes `tensor`, which has its origin, an entry that is listed but has no data.
void mark_unreadable(Tensor& tensor, std::string reason);

// The path of a file that the file `referrer` names relative to its own folder. Throws if that
// could lie outside the folder. Symbolic links are followed: Hugging Face's cache is made of them.
std::string path_beside(const std::string& referrer, std::string_view relative);

// For a format that is one file and no more, when another follows the first.
[[noreturn]] void fail_files_joined();

// Throws if what follows the end of a file, after any zeros, starts another.
void refuse_second_file(std::string_view rest);

// Throws if an option that describes a headerless array contradicts what the file says.
void check_flags_agree(const Bundle& part, const Reading& reading, std::string_view format);

// Runs `body`, which validates what a file claims with functions that also serve the command
// line. Their usage errors become bad input.
template <typename Body>
decltype(auto) validating(const std::optional<std::string>& tensor, Body&& body) {
  try {
    return body();
  } catch (const Error& error) {
    const ErrorKind kind = error.kind() == ErrorKind::kUsage ? ErrorKind::kBadInput : error.kind();
    throw error_with(kind, message_of(error), error.file(),
                     error.tensor() ? error.tensor() : tensor);
  }
}

}  // namespace tensorctl
