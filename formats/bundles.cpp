// Several bundles as one.
#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "common/names.h"
#include "tensorctl/files.h"
#include "tensorctl/model.h"

namespace tensorctl {

Bundle merge(std::vector<Bundle> bundles) {
  if (bundles.size() == 1) return std::move(bundles[0]);
  Bundle whole;
  std::unordered_set<std::string> keys;
  std::unordered_set<std::string> flattened;
  size_t trees = 0;
  size_t tensors = 0;
  for (const Bundle& bundle : bundles) tensors += bundle.tensors.size();
  whole.tensors.reserve(tensors);
  for (Bundle& bundle : bundles) {
    for (MetadataEntry& entry : bundle.metadata) {
      if (!keys.insert(entry.key).second) continue;
      whole.metadata_types.insert(bundle.metadata_types.extract(entry.key));
      whole.metadata.push_back(std::move(entry));
    }
    std::move(bundle.tensors.begin(), bundle.tensors.end(), std::back_inserter(whole.tensors));
    whole.declares_empty_metadata = whole.declares_empty_metadata || bundle.declares_empty_metadata;
    for (std::string& file : bundle.flattened_files) {
      if (flattened.insert(file).second) whole.flattened_files.push_back(std::move(file));
    }
    whole.borrowed_files.merge(bundle.borrowed_files);
    if (!bundle.bare_file.empty()) whole.bare_file = bundle.bare_file;
    if (!whole.stored_header) whole.stored_header = bundle.stored_header;
    if (bundle.tree) whole.tree = trees++ == 0 ? bundle.tree : nullptr;
    bundle = {};
  }
  check_unique_names(whole.tensors);
  return whole;
}

Bundle merge_parts(ModelBatch& parts) {
  std::vector<Bundle> bundles;
  bundles.reserve(parts.size());
  for (ModelPart& part : parts) bundles.push_back(std::move(part.bundle));
  return merge(std::move(bundles));
}

}  // namespace tensorctl
