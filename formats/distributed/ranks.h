// Files that are one rank of a training checkpoint, and must not pass for a whole model.
#pragma once

#include <map>

#include "core/message.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// Throws if the name is that of a file of torch.distributed.checkpoint.
void refuse_distcp(const std::string& path);
bool is_distcp(const std::string& path);

Message how_to_join();

inline constexpr std::string_view kDcpShardingKey = "DCP_SHARDING_INFO";
// Where each piece in a safetensors file of torch.distributed.checkpoint starts within its whole,
// by name. Nothing if the file lacks that key.
std::optional<std::map<std::string, Shape>> saved_offsets(const Bundle& file);

// Recognises ranks from names, shapes and metadata, labels their tensors, and says what they are.
void recognise_rank(Bundle& part, const std::string& path, const Context& context);

// Throws if the tensor is only a piece.
void require_whole(const Tensor& tensor);

// For a name that comes twice: throws if that is because the tensors are from several ranks.
void refuse_ranks(const std::vector<Tensor>& tensors);

}  // namespace tensorctl
