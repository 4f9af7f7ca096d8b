// Notes on a model folder that is written as asked, but may not load as its user expects.
#pragma once

#include "tensorctl/files.h"

namespace tensorctl {

// `plan` is that of the whole folder.
void note_surprises(const ModelFolderPlan& plan, const ModelFolderOptions& options,
                    const Context& context);

}  // namespace tensorctl
