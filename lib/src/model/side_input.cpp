#include <algorithm>

#include "core/fail.h"
#include "store/store.h"
#include "tensorctl/model.h"
#include "tensorctl/select.h"

namespace tensorctl {

PathAndGlob split_path_and_glob(const std::string& text) {
  // The host of a URL may have colons of its own.
  const size_t mark = is_remote(text) ? text.find("::", text.find('/', text.find("://") + 3))
                      : input_kind(text) != PathKind::kMissing ? text.npos
                                                               : text.find("::");
  if (mark == text.npos) return {text};
  return {text.substr(0, mark), text.substr(mark + 2)};
}

void require_one_standard_input(const std::vector<std::string>& paths) {
  const auto is_standard = [](const std::string& path) {
    return path == "-" || path.starts_with("-::");
  };
  if (std::ranges::count_if(paths, is_standard) > 1)
    fail(ErrorKind::kUsage, "standard input (-) can be read only once");
}

SideInput load_side_input(const std::string& text, const ReadOptions& options,
                          const Context& context) {
  const auto [path, glob] = split_path_and_glob(text);
  SideInput input{path, glob.has_value()};
  input.bundle = load(input.path, options, context);
  if (!glob) return input;
  Selection selection({*glob}, {});
  selection.filter(input.bundle.tensors);
  with_error_context(input.path, {}, [&] { selection.require_matches(); });
  return input;
}

}  // namespace tensorctl
