#include "os/shared_library.h"

#include <dlfcn.h>

#include "core/fail.h"

namespace tensorctl {

SharedLibrary::SharedLibrary(const char* name, std::string_view purpose, std::string_view package)
    : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  // A wheel carries a copy under this name. The system's comes first, as it gets updates and knows
  // where the system keeps its certificates.
  handle_ = dlopen(fmt::format("tensorctl-{}", name).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ != nullptr) return;
  fail(ErrorKind::kIo, "{} is needed for {}, but cannot be loaded ({}); install the package {}",
       name, purpose, reason, package);
}

void* SharedLibrary::symbol(const char* name) const {
  if (void* found = dlsym(handle_, name)) return found;
  fail(ErrorKind::kIo, "a system library lacks the function {}; install a newer version", name);
}

}  // namespace tensorctl
