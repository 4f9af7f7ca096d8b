#include "folders/unread_files.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "core/strings.h"
#include "raw/sidecar.h"

namespace tensorctl {
namespace {

bool is_document(const std::string& path) {
  const std::vector<std::string_view> endings =
      split(".json .txt .md .py .yaml .jinja .model", ' ');
  return std::any_of(endings.begin(), endings.end(),
                     [&](std::string_view ending) { return path.ends_with(ending); });
}

}  // namespace

void note_unread_files(const std::string& folder, std::vector<std::string> unread,
                       const std::vector<InputFile>& read, const Context& context) {
  constexpr size_t kMostNamed = 12;
  if (unread.empty()) return;
  std::unordered_set<std::string> used;
  for (const InputFile& file : read) used.insert({file.path, sidecar_path(file.path)});
  std::erase_if(unread, [&](const std::string& path) { return used.contains(path); });
  if (unread.empty()) return;
  // What may hold tensors comes first, in case the list is cut.
  std::stable_partition(unread.begin(), unread.end(),
                        [](const std::string& path) { return !is_document(path); });
  for (std::string& path : unread) path.erase(0, folder.size() + (folder.ends_with('/') ? 0 : 1));
  note(context,
       "{}: not read, for want of a tensor format's extension: {}; `ReadOptions::all_files` takes "
       "any that can be read",
       folder, first_of(unread, kMostNamed));
}

}  // namespace tensorctl
