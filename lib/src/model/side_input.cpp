#include "core/fail.h"
#include "store/store.h"
#include "tensorctl/model.h"
#include "tensorctl/select.h"

namespace tensorctl {

SideInput load_side_input(const std::string& text, const ReadOptions& options,
                          const Context& context,
                          const std::function<void(const Bundle&)>& on_read) {
  const size_t mark = input_kind(text) != PathKind::kMissing ? text.npos : text.find("::");
  SideInput input{text.substr(0, mark), mark != text.npos};
  input.bundle = load(input.path, options, context);
  if (on_read) on_read(input.bundle);
  if (!input.has_glob) return input;
  Selection selection({text.substr(mark + 2)}, {});
  selection.filter(input.bundle.tensors);
  with_error_context(input.path, {}, [&] { selection.require_matches(); });
  return input;
}

}  // namespace tensorctl
