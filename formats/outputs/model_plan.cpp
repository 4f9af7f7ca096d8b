// Which files a model folder has, and which tensors go in each shard.
#include <algorithm>
#include <limits>

#include "core/fail.h"

#include "folders/shards.h"
#include "outputs/other_files.h"
#include "tensorctl/files.h"

namespace tensorctl {
namespace {

// The rule is huggingface_hub's, so that both give the same files. Shards fill in order. A tensor
// that is too large for any gets its own, which is numbered before the one being filled.
std::vector<Shard> split_into_shards(std::vector<Tensor> tensors, int64_t limit) {
  std::vector<Shard> shards;
  Shard filling;
  int64_t room = limit;
  for (Tensor& tensor : tensors) {
    const int64_t size = tensor.nbytes();
    if (size > limit) {
      shards.emplace_back().tensors.push_back(std::move(tensor));
      continue;
    }
    if (size > room) {
      shards.push_back(std::exchange(filling, {}));
      room = limit;
    }
    filling.tensors.push_back(std::move(tensor));
    room -= size;
  }
  if (!filling.tensors.empty() || shards.empty()) shards.push_back(std::move(filling));
  return shards;
}

}  // namespace

ModelFolderPlan plan_model_folder(std::vector<Tensor> tensors, const ModelFolderOptions& options,
                                  const Context& context) {
  const int64_t limit = options.max_shard_bytes.value_or(std::numeric_limits<int64_t>::max());
  if (limit < 1) fail(ErrorKind::kUsage, "a shard must have room for 1 byte, not {}", limit);
  ModelFolderPlan plan;
  plan.copies = other_files(options.sources, tensors, context);
  plan.shards = split_into_shards(std::move(tensors), limit);
  if (plan.shards.size() == 1) {
    plan.shards[0].name = "model.safetensors";
    return plan;
  }
  const ShardName name{
      .before = "model", .count = std::ssize(plan.shards), .after = ".safetensors"};
  int64_t number = 0;
  for (Shard& shard : plan.shards) shard.name = name.with_number(++number);
  plan.index = "model.safetensors.index.json";
  return plan;
}

ModelFolderPlan share_of(ModelFolderPlan plan, const Share& share) {
  if (share.number < 1 || share.number > share.count) {
    fail(ErrorKind::kUsage, "there is no part {} of {}; parts are counted from 1", share.number,
         share.count);
  }
  ModelFolderPlan own;
  for (int64_t i = 0; i < std::ssize(plan.shards); ++i) {
    if (i % share.count == share.number - 1) own.shards.push_back(std::move(plan.shards[i]));
  }
  if (share.number == 1) {
    own.index = std::move(plan.index);
    own.copies = std::move(plan.copies);
  }
  return own;
}

}  // namespace tensorctl
