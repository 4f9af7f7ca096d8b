#include "tensorctl/convert.h"

#include "model/convert/casting.h"
#include "model/convert/editing.h"

namespace tensorctl {

void convert_model(const ModelSource& source, const ModelConversion& conversion, ModelOutput output,
                   const Context& context) {
  if (std::optional<ModelFolderOptions>& folder = output.write.model_folder) {
    folder->sources = source.paths;
    for (const MetadataEntry& entry : conversion.metadata) {
      if (entry.key == "format") folder->framework = entry.value;
    }
  }
  Casting casting(conversion.cast);
  Editing editing(conversion, output.write.dry_run ? output.on_plan : TextSink{});
  ModelReader reader(source,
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
