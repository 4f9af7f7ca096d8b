// Inputs that cost no system call. The library reaches them through a Store, as it does any file.
#pragma once

#include <string>

#include "store/store.h"

namespace tensorctl::fuzz {

// Slashes in `name` make folders.
std::string memory_path(const std::string& name);

// Returns the path. The file lasts until another takes its name.
std::string memory_file(const std::string& name, const std::string& content);

// While it lives, "-" is a pipe that holds `content`.
class MemoryPipe {
 public:
  explicit MemoryPipe(const std::string& content);

 private:
  StoreMount mount_;
};

}  // namespace tensorctl::fuzz
