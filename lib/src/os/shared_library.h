// Libraries that few commands need are loaded on first use, as each would slow every start.
#pragma once

#include <string>

namespace tensorctl {

// It is never unloaded.
class SharedLibrary {
 public:
  // `purpose` completes "NAME is needed for ...", and `package` is Debian's.
  SharedLibrary(const char* name, std::string_view purpose, std::string_view package);

  void* symbol(const char* name) const;

 private:
  void* handle_;
};

}  // namespace tensorctl

// A member that points to the function of that name, of the type that its header declares.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENSORCTL_IMPORT(library, function) \
  decltype(&::function) function =          \
      reinterpret_cast<decltype(&::function)>((library).symbol(#function))
// NOLINTEND(bugprone-macro-parentheses)
