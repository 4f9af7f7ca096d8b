// The one exception type that the library throws for bad input and failed I/O.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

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

// A setting or a function of the library that a message points to, most often as the way out.
struct Remedy {
  std::string setting;  // "WriteOptions::force", "view(dtype)"
  std::string value;    // what to set it to; may be empty
  // Where the message names it, in bytes.
  std::size_t offset = 0;
  std::size_t length = 0;
};

// What a program's own users call a setting: a flag, a keyword argument, a menu item.
using Vocabulary = std::function<std::string(const Remedy& remedy)>;

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string cause, std::string file = {},
        std::optional<std::string> tensor = {}, std::vector<Remedy> remedies = {});

  ErrorKind kind() const { return kind_; }
  const std::string& cause() const { return cause_; }
  // Empty when no file is concerned.
  const std::string& file() const { return file_; }
  // Optional because the empty string is a valid tensor name.
  const std::optional<std::string>& tensor() const { return tensor_; }

  // In the order in which the cause names them.
  const std::vector<Remedy>& remedies() const { return remedies_; }

  // The same error, with its remedies in other words.
  Error reworded(const Vocabulary& vocabulary) const;

  // One printable line: "FILE: tensor 'NAME': CAUSE".
  const char* what() const noexcept override { return line_.c_str(); }

  // For a mistake in typed text: its line, and a line with a caret under the place. Else empty.
  const std::string& excerpt() const { return excerpt_; }
  void set_excerpt(std::string lines) { excerpt_ = std::move(lines); }

  // Fills in whichever of the two is still unknown.
  void add_context(const std::string& file, const std::optional<std::string>& tensor = {});

 private:
  ErrorKind kind_;
  std::string cause_;
  std::string file_;
  std::optional<std::string> tensor_;
  std::vector<Remedy> remedies_;
  std::string line_;
  std::string excerpt_;
};

}  // namespace tensorctl
