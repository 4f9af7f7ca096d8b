#include "tensorctl/convert.h"

#include <algorithm>
#include "core/fail.h"
#include "model/convert/casting.h"
#include "model/convert/editing.h"
#include "model/convert/file_type.h"
#include "model/convert/quantizing.h"
#include "store/store.h"

namespace tensorctl {
namespace {

// Only a model folder's config follows its weights.
void note_config_in_place(const ModelOutput& output, const Context& context) {
  if (output.write.model_folder || !output.write.force || (!output.folder && output.path == "-"))
    return;
  const std::string config = path_in(output.folder.value_or(folder_of(output.path)), "config.json");
  if (input_kind(config) != PathKind::kFile) return;
  note(context,
       "{} is not edited, and loaders go by its dtype and quantization_config; correct it, or "
       "write a new folder with `WriteOptions::model_folder`",
       config);
}

void note_adapter_beside_base(const ModelBatch& batch, const Context& context) {
  const auto is_adapter = [](const ModelPart& part) {
    return std::ranges::any_of(part.bundle.tensors, [](const Tensor& tensor) {
      return tensor.name.find(".lora_") != tensor.name.npos;
    });
  };
  const auto adapter = std::ranges::find_if(batch, is_adapter);
  if (adapter == batch.end() || std::ranges::all_of(batch, is_adapter)) return;
  note(context,
       "the adapter {} is only put beside the other tensors; to add it to the weights, use "
       "`merge_models()`",
       adapter->file->path);
}

}  // namespace

void convert_model(const ModelSource& source, const ModelConversion& conversion, ModelOutput output,
                   const Context& context) {
  if (std::optional<ModelFolderOptions>& folder = output.write.model_folder) {
    folder->cast_to = conversion.cast.to;
    folder->quantized = !conversion.quantize.empty();
    for (const MetadataEntry& entry : conversion.metadata) {
      if (entry.key == "format") folder->framework = entry.value;
    }
  }
  if (!conversion.renames.empty()) {
    if (output.write.keeps_nesting) {
      fail(ErrorKind::kUsage,
           "a flat name cannot be split back into a checkpoint's keys, so "
           "`WriteOptions::keeps_nesting` does not go with renaming; leave one out");
    }
    output.keeps_full_names = true;  // rules are written for the names that are listed
  }
  const bool quantizes = !conversion.quantize.empty();
  const bool changes_types = quantizes || conversion.cast.to || source.dequantize;
  Quantizing quantizing(conversion, context);
  Casting casting(conversion.cast);
  Editing editing(conversion, !source.include.empty(),
                  output.write.dry_run ? output.on_plan : TextSink{});
  ModelReader reader(source_for(source, output),
                     {.finds_quantization = (conversion.cast.to || quantizes) && !source.dequantize,
                      .notes_layout = true},
                     context);
  const auto convert = [&](ModelBatch& batch) {
    if (!output.folder) note_adapter_beside_base(batch, context);
    for (ModelPart& part : batch) {
      for (Tensor& tensor : part.bundle.tensors) {
        tensor = part.writer->arranged(tensor);
        if (conversion.device) tensor.device = *conversion.device;
      }
    }
    casting.apply(batch, reader.quantization(), quantizing.apply(batch, reader.quantization()));
    if (changes_types) update_file_type(batch);
  };
  const auto label = [&](ModelPart& part, const std::string& path) { editing.apply(part, path); };
  const auto require_effect = [&] {
    quantizes ? quantizing.require_effect() : casting.require_effect();
  };
  write_model(reader, output, {convert, require_effect, label});
  quantizing.write_notes(output.write.model_folder.has_value());
  if (changes_types) note_config_in_place(output, context);
  editing.write_notes(context);
  casting.write_notes(context);
}

}  // namespace tensorctl
