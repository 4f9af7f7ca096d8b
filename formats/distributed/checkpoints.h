// Checkpoints that several ranks saved together. Each is one input, of whole and lazy tensors.
#pragma once

#include "core/path_text.h"
#include "tensorctl/files.h"

namespace tensorctl {

// Takes the files of any such checkpoints out of `entries`, which lists `folder` with its
// dot-files. The results' prefixes are relative to the folder.
std::vector<InputFile> take_checkpoints(const std::string& folder,
                                        std::vector<FolderEntry>& entries,
                                        const ReadOptions& options, const Context& context);

// Throws if `entries` has ranks that only ReadOptions::consolidate joins, and they do not add up.
void check_ranks(const std::string& folder, std::vector<FolderEntry> entries);

// Throws if any is a file of ZeRO's optimizer state, which holds the weights.
void refuse_zero_partitions(const std::vector<InputFile>& files);

// The rest are given a folder, which ends with a slash, and names of files within it.

// torch.distributed.checkpoint, from its .metadata or from each rank's own.
Bundle join_dcp(const std::string& folder, std::vector<std::string> metadata_files,
                const Context& context);

// Its variant with a safetensors file for each rank.
Bundle join_dcp_safetensors(const std::string& folder, const std::vector<std::string>& names,
                            const Context& context);

// One torch file of DTensors for each rank.
Bundle join_dtensors(const std::string& folder, const std::vector<std::string>& names,
                     const ReadOptions& options, const Context& context);

// DeepSpeed ZeRO, from all its files. The result is what zero_to_fp32.py gives.
Bundle join_zero(const std::string& folder, const std::vector<std::string>& names,
                 const ReadOptions& options, const Context& context);

// The files' contents, read side by side and without notes.
std::vector<Bundle> read_ranks(const std::string& folder, const std::vector<std::string>& names,
                               const ReadOptions& options, const Context& context);

[[noreturn]] void fail_missing_rank(const std::string& path, std::int64_t rank,
                                    std::string_view checkpoint);

}  // namespace tensorctl
