#include "outputs/share_checks.h"

#include <set>
#include <tuple>

#include "core/fail.h"
#include "core/strings.h"
#include "os/hidden_name.h"
#include "os/paths.h"
#include "outputs/other_files.h"

namespace tensorctl {
namespace {

void check_apart(const std::string& path, const ModelFolderPlan& plan,
                 const ModelFolderOptions& options) {
  const auto refuse = [&](const std::string& input) {
    fail(ErrorKind::kUsage,
         "the folder overlaps the input {}, so a later part would read what an earlier one wrote; "
         "write elsewhere",
         input);
  };
  for (const std::string& input : options.sources) {
    const std::optional<std::string> folder = source_folder(input);
    if (folder && is_within(path, *folder)) refuse(input);
  }
  if (const std::optional<std::string> folder = config_folder(options);
      folder && is_within(path, *folder))
    refuse(*folder);
  std::set<std::string> files;
  for (const Shard& shard : plan.shards) {
    for (const Tensor& tensor : shard.tensors) files.insert(tensor.origin().file);
  }
  for (const std::string& file : files) {
    if (!file.empty() && !is_anonymous(file) && is_same_file(folder_of(file) + ".", path)) {
      refuse(file);
    }
  }
}

void check_names(const std::string& path, const ModelFolderPlan& plan) {
  std::set<std::string> planned = {plan.index, "lost+found"};
  for (const Shard& shard : plan.shards) planned.insert(shard.name.substr(0, shard.name.find('/')));
  for (const CopiedFile& copy : plan.copies)
    planned.insert(copy.name.substr(0, copy.name.find('/')));
  for (const std::string& name : names_in(path)) {
    // NFS gives the second kind of name to a file that is removed while it is open.
    const bool passing = name.starts_with(hidden_stem("")) || name.starts_with(".nfs");
    if (passing || planned.contains(name)) continue;
    fail(ErrorKind::kUsage,
         "the folder has {}, which this command does not write; give every part the same options, "
         "and start from an absent or empty folder",
         quote(name));
  }
}

auto contents_of(const std::vector<Tensor>& tensors) {
  std::set<std::tuple<std::string, std::string, Shape>> contents;
  for (const Tensor& tensor : tensors)
    contents.emplace(stored_json_string(tensor.name), tensor.dtype.name(), tensor.shape);
  return contents;
}

// The other parts' shards are the only sign of the options that they were given.
void check_header(const std::string& path, const Shard& shard) {
  Bundle found;
  try {
    found = load(path, {.headers_only = true});
  } catch (const Error&) {
    return;  // absent or damaged, which is for its own part to deal with
  }
  if (contents_of(found.tensors) == contents_of(shard.tensors)) return;
  throw error_with(
      ErrorKind::kUsage,
      say("the shard has other names, dtypes or shapes than this command writes; give every part "
          "the same options, and to replace an earlier conversion, `WriteOptions::force`"),
      path);
}

}  // namespace

void check_shared_folder(const std::string& path, const ModelFolderPlan& plan,
                         const ModelFolderOptions& options, bool force) {
  check_apart(path, plan, options);
  if (path_kind(path) != PathKind::kFolder) return;
  check_names(path, plan);
  if (force) return;
  for (const Shard& shard : plan.shards) check_header(path + shard.name, shard);
}

}  // namespace tensorctl
