// Writing a model: read, transform, check that all fits, write, and only then publish.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensorctl/model.h"
#include "tensorctl/text.h"

namespace tensorctl {

struct ModelOutput {
  // One file or stream for all the inputs; with WriteOptions::model_folder, one folder.
  std::string path = "-";
  // In place of `path`: an output for each input, at the same place in this tree.
  std::optional<std::string> folder;
  WriteOptions write;
  // Gets, as printable lines, what a WriteOptions::dry_run would do. May be empty.
  TextSink on_plan;
  // Weights that share their elements are written under one name, the one that transformers keeps.
  bool tied_once = false;
  // In a model folder, a torch.distributed.checkpoint's names keep the way to their state dict.
  bool keeps_full_names = false;
};

// The source as it is best read for that output: a model without its training state, or a
// checkpoint with its tree.
ModelSource source_for(ModelSource source, const ModelOutput& output);

// What happens to the tensors on their way. Each may be empty.
struct ModelTransform {
  // Changes the tensors of a batch, whose parts know their writers.
  std::function<void(ModelBatch& batch)> apply;
  // Throws if all that was applied was in vain. It waits for a pipe's last part.
  std::function<void()> require_effect;
  // Runs last, on the names as they would be stored. Names must differ among all the parts that
  // have the same `output`: a file, or the index of several.
  std::function<void(ModelPart& part, const std::string& output)> label;
};

void write_model(ModelReader& reader, const ModelOutput& output,
                 const ModelTransform& transform = {});

// Writes each bundle to its path, making folders as needed, but only once all are known to fit.
// The output's own `path` and `folder` are not used.
void write_files(std::vector<std::pair<std::string, Bundle>> files, ModelOutput output,
                 const Context& context = {});

}  // namespace tensorctl
