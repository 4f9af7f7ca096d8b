// What keeps the parts of one conversion, which cannot talk to each other, from spoiling a folder.
#pragma once

#include "tensorctl/files.h"

namespace tensorctl {

// Throws if the parts would read what they write, or if the folder holds anything but files of
// `plan`. With `force`, only their names count. `path` ends with a slash.
void check_shared_folder(const std::string& path, const ModelFolderPlan& plan,
                         const ModelFolderOptions& options, bool force);

}  // namespace tensorctl
