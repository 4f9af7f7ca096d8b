#include "folders/unread_files.h"

#include <algorithm>
#include <unordered_set>

#include "common/word_lists.h"
#include "core/fail.h"
#include "core/path_text.h"
#include "core/strings.h"
#include "raw/sidecar.h"

namespace tensorctl {
namespace {

// Any other .json or .txt may be a tensor as text, which the user would want compared.
bool describes_model(const std::string& path) {
  const std::string name = lower_case(name_of(path));
  if (ends_with_any(name, ".md .py .yaml .yml .jinja .tiktoken .gitattributes")) return true;
  if (name.find('.') != name.npos && !ends_with_any(name, ".json .txt .model .spm .codes"))
    return false;
  constexpr std::string_view kWords =
      "config tokenizer _tokens vocab merges piece bpe tekken template readme license licence "
      "notice model_index modules trainer_state";
  return std::ranges::any_of(split(kWords, ' '),
                             [&](std::string_view word) { return name.find(word) != name.npos; });
}

}  // namespace

void note_unread_files(const std::string& folder, std::vector<std::string> unread,
                       const std::vector<InputFile>& read, const Context& context) {
  constexpr size_t kMostNamed = 12;
  if (unread.empty()) return;
  std::unordered_set<std::string> used;
  for (const InputFile& file : read) used.insert({file.path, sidecar_path(file.path)});
  std::erase_if(unread, [&](const std::string& path) {
    return used.contains(path) || describes_model(path);
  });
  if (unread.empty()) return;
  // What may hold tensors comes first, in case the list is cut.
  std::stable_partition(unread.begin(), unread.end(),
                        [](const std::string& path) { return !ends_with_any(path, ".json .txt"); });
  for (std::string& path : unread) path.erase(0, path_in(folder, "").size());
  note(
      context,
      "{}: skipped files without a tensor extension: {}; pass `ReadOptions::all_files` to try them",
      folder, first_of(unread, kMostNamed));
}

}  // namespace tensorctl
