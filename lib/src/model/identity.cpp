#include "tensorctl/identity.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/tensor.h"
#include "pipeline/digest.h"
#include "pipeline/scan.h"
#include "tensorctl/text.h"

namespace tensorctl {
namespace {

std::string digest_of_whole(std::vector<Manifest::Entry> entries, HashAlgorithm algorithm) {
  std::ranges::sort(entries, {}, &Manifest::Entry::name);
  const std::unique_ptr<Digester> whole = digester(algorithm);
  for (const Manifest::Entry& entry : entries)
    whole->add(bytes_of(fmt::format("{}:{} {} {} {}\n", entry.name.size(), entry.name, entry.dtype,
                                    entry.shape, entry.hash)));
  return hexadecimal(whole->finish());
}

}  // namespace

std::vector<std::string> hash_tensors(std::span<const Tensor> tensors, HashAlgorithm algorithm,
                                      const Context& context) {
  std::vector<std::string> digests(tensors.size());
  scan(context, tensors, [&](size_t i) {
    const Tensor rows = logical(tensors[i]);
    const std::shared_ptr<Digester> state = digester_for(rows, algorithm);
    return Job{.payload = payload_of(rows),
               .end = [&digests, i, state] { digests[i] = hexadecimal(state->finish()); },
               .process = [state](const Block& block, Workspace&) -> Commit {
                 return [&digester = *state, bytes = block.bytes] { digester.add(bytes); };
               }};
  });
  return digests;
}

void record_digests(ModelBatch& batch, const Context& context) {
  std::vector<Tensor> tensors;
  for (const ModelPart& part : batch)
    tensors.insert(tensors.end(), part.bundle.tensors.begin(), part.bundle.tensors.end());
  std::vector<std::string> digests = hash_tensors(tensors, HashAlgorithm::kXxh3, context);
  auto next = digests.begin();
  for (ModelPart& part : batch) {
    for (Tensor& tensor : part.bundle.tensors) tensor.own_origin().digest = std::move(*next++);
  }
}

Manifest hash_model(ModelSource source, HashAlgorithm algorithm, const Context& context) {
  source.read.model_only = source.include.empty();
  Manifest manifest{algorithm};
  std::map<std::string, std::string> files;  // by name
  ModelReader(source, {}, context).for_each_batch([&](ModelBatch& batch) {
    std::vector<Tensor> tensors;
    for (ModelPart& part : batch)
      std::ranges::move(part.bundle.tensors, std::back_inserter(tensors));
    for (const Tensor& tensor : tensors) {
      if (const auto [first, is_new] = files.emplace(tensor.name, tensor.origin().file); !is_new) {
        throw Error(ErrorKind::kUsage,
                    fmt::format("{} has this name too, and the inputs are hashed as one model; "
                                "hash them one by one",
                                first->second),
                    tensor.origin().file, tensor.name);
      }
    }
    const std::vector<std::string> digests = hash_tensors(tensors, algorithm, context);
    for (size_t i = 0; i < tensors.size(); ++i)
      manifest.entries.push_back(
          {tensors[i].name, tensors[i].dtype.name(), to_string(tensors[i].shape), digests[i]});
  });
  std::ranges::sort(manifest.entries, natural_less, &Manifest::Entry::name);
  manifest.whole = digest_of_whole(manifest.entries, algorithm);
  return manifest;
}

}  // namespace tensorctl
