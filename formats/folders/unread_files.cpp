#include "folders/unread_files.h"

#include <fmt/format.h>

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
  const size_t count = unread.size();
  if (count == 0) return;
  // What may hold tensors comes first, in case the list is cut.
  std::stable_partition(unread.begin(), unread.end(),
                        [](const std::string& path) { return !is_document(path); });
  unread.resize(std::min(count, kMostNamed));
  for (std::string& path : unread) path.erase(0, folder.size() + (folder.ends_with('/') ? 0 : 1));
  note(context, "{}: not read, for want of a tensor format's extension: {}{}", folder,
       fmt::join(unread, ", "),
       count > kMostNamed ? fmt::format(" and {} more", count - kMostNamed) : "");
}

}  // namespace tensorctl
