// The files of a folder that a comparison or a check says nothing about.
#pragma once

#include "tensorctl/files.h"

namespace tensorctl {

// `unread` are paths within `folder`. Those that prove to be among `read`, sidecars, and a
// model's config, tokenizer and documents are left out.
void note_unread_files(const std::string& folder, std::vector<std::string> unread,
                       const std::vector<InputFile>& read, const Context& context);

}  // namespace tensorctl
