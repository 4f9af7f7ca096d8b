// What torch.save and torch.jit.save write.
#pragma once

#include "containers/zip/archive.h"
#include "format.h"

namespace tensorctl {

extern const Format kTorchFormat;

bool holds_checkpoint(const ZipArchive& archive);
// `root_name` leads every name, unless it is empty.
Bundle read_checkpoint(ZipArchive& archive, Reading& reading, const std::string& root_name = "");

// Within the archive's one folder. torch ignores it, so the state dict needs no extra key.
inline constexpr std::string_view kMetadataMember = "extra/tensorctl-metadata.json";

}  // namespace tensorctl
