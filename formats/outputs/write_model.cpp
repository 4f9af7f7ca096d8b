#include <deque>

#include "core/path_text.h"
#include "folders/training_state.h"
#include "outputs/mirror.h"
#include "outputs/model_tensors.h"
#include "outputs/other_files.h"

namespace tensorctl {
namespace {

void write_merged(ModelReader& reader, const ModelOutput& output, const ModelTransform& transform) {
  Destination destination(output, reader.context());
  reader.for_each_batch([&](ModelBatch& batch) {
    for (ModelPart& part : batch) part.writer = &destination.writer();
    apply_transform(transform, batch);
    for (ModelPart& part : batch) {
      // With these, llama.cpp would look for the other files of a split that is now one.
      if (batch.size() > 1 && destination.writer().format() == "gguf") {
        std::erase_if(part.bundle.metadata,
                      [](const MetadataEntry& entry) { return entry.key.starts_with("split."); });
      }
      if (transform.label) transform.label(part, output.path);
      note_losses(part, output.path, reader.context());
      destination.add(std::move(part.bundle));
    }
    destination.prepare();
    destination.write(false);
  });
  if (transform.require_effect) transform.require_effect();
  destination.commit();
}

// The caller's transform, between the steps that make its tensors a model.
ModelTransform with_model_rules(ModelTransform transform, const ModelOutput& output,
                                const ModelReader& reader) {
  const bool is_model = output.write.model_folder && !reader.source().read.all_files;
  transform.apply = [&output, &context = reader.context(), is_model,
                     apply = transform.apply](ModelBatch& batch) {
    const bool has_ties = !output.write.keeps_nesting;  // a tree keeps them as they are
    if (is_model) drop_training_state(batch, context);
    if (has_ties && output.tied_once) {
      const std::optional<ModelFolderOptions>& folder = output.write.model_folder;
      keep_one_of_each_tie(batch, folder ? config_folder(*folder) : std::nullopt, context);
    }
    if (apply) apply(batch);
    if (has_ties) note_ties(batch, context);
    for (ModelPart& part : batch) {
      if (is_model && !output.keeps_full_names) unwrap_state_dict(part, context);
    }
  };
  return transform;
}

void write_parts(ModelReader& reader, const ModelOutput& output, const ModelTransform& transform) {
  if (!output.folder) return write_merged(reader, output, transform);
  const bool selects = !reader.source().include.empty() || !reader.source().exclude.empty();
  Mirror mirror(*output.folder, output, reader.context());
  reader.for_each_batch([&](ModelBatch& batch) {
    if (selects) mirror.drop_empty_parts(batch);
    mirror.write(batch, transform);
  });
  if (transform.require_effect) transform.require_effect();
  mirror.commit();
}

}  // namespace

ModelSource source_for(ModelSource source, const ModelOutput& output) {
  // Someone who names tensors, or writes an optimizer.pt, may well want the optimizer's. A mirrored
  // tree has every file.
  const bool may_want_state =
      output.folder || !source.include.empty() || is_training_state_file(name_of(output.path));
  if (output.write.model_folder || !may_want_state) source.read.model_only = true;
  if (output.write.model_folder) source.read.for_model_folder = true;
  if (output.write.keeps_nesting) source.read.keeps_tree = true;
  return source;
}

void write_model(ModelReader& reader, const ModelOutput& output, const ModelTransform& transform) {
  ModelOutput completed = output;
  if (std::optional<ModelFolderOptions>& folder = completed.write.model_folder) {
    const ModelSource& source = reader.source();
    if (folder->sources.empty()) folder->sources = source.paths;
    folder->dequantized = source.dequantize.has_value();
    folder->all_files = source.read.all_files;
  }
  write_parts(reader, completed, with_model_rules(transform, completed, reader));
}

void write_files(std::vector<std::pair<std::string, Bundle>> files, ModelOutput output,
                 const Context& context) {
  output.write.make_folders = true;
  std::deque<Destination> destinations;
  for (auto& file : files) {
    output.path = file.first;
    destinations.emplace_back(output, context).add(std::move(file.second));
    destinations.back().prepare();
  }
  for (; !destinations.empty(); destinations.pop_front()) destinations.front().commit();
}

}  // namespace tensorctl
