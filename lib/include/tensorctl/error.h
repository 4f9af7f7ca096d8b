// The one exception type that the library throws for bad input and failed I/O.
#pragma once

#include <exception>
#include <optional>
#include <string>

namespace tensorctl {

enum class ErrorKind {
  kUsage,        // the request is malformed, or does not fit the tensor
  kBadInput,     // a file breaks the rules of its format
  kUnsupported,  // well formed, but beyond this format or this library
  kLimit,        // past one of the documented limits
  kOverflow,     // a cast met a value that the target dtype cannot hold
  kIo,           // the operating system refused
  kCancelled,    // Context::cancel was set
};

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string cause, std::string file = {},
        std::optional<std::string> tensor = {});

  ErrorKind kind() const { return kind_; }
  const std::string& cause() const { return cause_; }
  // Empty when no file is concerned.
  const std::string& file() const { return file_; }
  // Optional because the empty string is a valid tensor name.
  const std::optional<std::string>& tensor() const { return tensor_; }

  // One printable line: "FILE: tensor 'NAME': CAUSE".
  const char* what() const noexcept override { return line_.c_str(); }

  // Fills in whichever of the two is still unknown.
  void add_context(const std::string& file, const std::optional<std::string>& tensor = {});

 private:
  ErrorKind kind_;
  std::string cause_;
  std::string file_;
  std::optional<std::string> tensor_;
  std::string line_;
};

}  // namespace tensorctl
