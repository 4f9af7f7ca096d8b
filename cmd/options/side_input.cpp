#include "options/side_input.h"

#include <unistd.h>

#include "tensorctl/select.h"

namespace tensorctl::cmd {

SideInput load_side_input(const std::string& text, Console& console, const ReadOptions& options,
                          const std::function<void(const Bundle&)>& on_read) {
  const size_t mark = access(text.c_str(), F_OK) == 0 ? text.npos : text.find("::");
  SideInput input{text.substr(0, mark), mark != text.npos};
  input.bundle = load(input.path, options, console.context());
  if (on_read) on_read(input.bundle);
  if (!input.has_glob) return input;
  Selection selection({text.substr(mark + 2)}, {});
  selection.filter(input.bundle.tensors);
  try {
    selection.require_matches();
  } catch (Error& error) {
    error.add_context(input.path);
    throw;
  }
  return input;
}

}  // namespace tensorctl::cmd
