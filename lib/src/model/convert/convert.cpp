#include "tensorctl/convert.h"

#include "core/fail.h"
#include "model/convert/casting.h"
#include "model/convert/editing.h"

namespace tensorctl {

void convert_model(const ModelSource& source, const ModelConversion& conversion, ModelOutput output,
                   const Context& context) {
  if (std::optional<ModelFolderOptions>& folder = output.write.model_folder) {
    folder->cast_to = conversion.cast.to;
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
  Casting casting(conversion.cast);
  Editing editing(conversion, !source.include.empty(),
                  output.write.dry_run ? output.on_plan : TextSink{});
  ModelReader reader(source_for(source, output),
                     {.finds_quantization = conversion.cast.to.has_value(), .notes_layout = true},
                     context);
  const auto convert = [&](ModelBatch& batch) {
    for (ModelPart& part : batch) {
      for (Tensor& tensor : part.bundle.tensors) {
        tensor = part.writer->arranged(tensor);
        if (conversion.device) tensor.device = *conversion.device;
      }
    }
    casting.apply(batch, reader.quantization());
  };
  const auto label = [&](ModelPart& part, const std::string& path) { editing.apply(part, path); };
  write_model(reader, output, {convert, [&] { casting.require_effect(); }, label});
  editing.write_notes(context);
  casting.write_notes(context);
}

}  // namespace tensorctl
