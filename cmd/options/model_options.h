// -o DIR/ and the options that go with it.
#pragma once

#include "options/command.h"
#include "tensorctl/files.h"

namespace tensorctl::cmd {

OptionGroup model_options();

// Nothing unless -o ends with a slash. The sources are left to the caller.
std::optional<ModelFolderOptions> model_folder_options(const Arguments& arguments);

}  // namespace tensorctl::cmd
