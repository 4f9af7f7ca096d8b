// A file on a server that gives ranges.
#pragma once

#include "core/file.h"
#include "store/remote/download.h"

namespace tensorctl {

// `head` is its first bytes, of any number.
std::shared_ptr<const File> remote_file(std::shared_ptr<Resource> resource, int64_t size,
                                        std::string head);

}  // namespace tensorctl
