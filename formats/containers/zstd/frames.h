// Inputs that lie inside plain zstd frames, as the zstd program writes them.
#pragma once

#include "store/source.h"

namespace tensorctl {

bool starts_like_zstd(std::string_view head);

// "x.npy" for "x.npy.zst"; any other path is unchanged.
std::string without_zstd_suffix(const std::string& path);

// The contents of all the frames, as a stream of the same name.
std::unique_ptr<Source> decompressing_source(std::unique_ptr<Source> frames);

}  // namespace tensorctl
