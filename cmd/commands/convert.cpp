#include "commands/registry.h"
#include "options/casting.h"
#include "options/editing.h"
#include "options/model_options.h"
#include "options/outputs.h"

namespace tensorctl::cmd {
namespace {

int run_convert(const Arguments& arguments, Console& console) {
  Casting casting(arguments);
  Editing editing(arguments, console);
  std::optional<ModelFolderOptions> model_folder = model_folder_options(arguments);
  std::optional<Device> device;
  if (const auto text = arguments.value("--device")) device = parse_device(*text);
  Inputs inputs(arguments, console,
                {.finds_quantization = arguments.has("--dtype"), .notes_layout = true});
  if (model_folder) model_folder->sources = inputs.paths();
  const auto convert = [&](Batch& batch) {
    for (Part& part : batch) {
      for (Tensor& tensor : part.bundle.tensors) {
        tensor = part.writer->arranged(tensor);
        if (device) tensor.device = *device;
      }
    }
    casting.apply(batch, inputs);
  };
  const auto label = [&](Part& part, const std::string& output) { editing.apply(part, output); };
  write_outputs(arguments, console, inputs, {convert, [&] { casting.require_effect(); }, label},
                model_folder);
  editing.write_notes();
  casting.write_notes(console);
  return kDone;
}

}  // namespace

Command convert_command() {
  return {
      "convert",
      "Change the format, dtype, names or shards; merge files",
      kInputHelp,
      {{"Labels", {{"--device", "DEVICE", "Label the tensors with it: cpu, cuda:1 ..."}}},
       editing_options(),
       cast_options(),
       output_options(),
       {"Output", {{"--nested", "", "Keep a .pt of one bare tensor bare"}}},
       model_options(),
       input_options()},
      {"tensorctl convert model.safetensors --dtype bf16 -o model-bf16.safetensors",
       "tensorctl convert model.safetensors -t fc.weight -o fc.npy",
       "tensorctl convert x.npy --dtype e4m3fn --overflow saturate -o x-fp8.tensor",
       "tensorctl convert image.raw --in-dtype u8 --in-shape -1,4,3 -o image.npy",
       R"(tensorctl convert model.safetensors --rename '^fc\.=head.' -o renamed.safetensors)",
       "tensorctl convert model.safetensors x.npy --set-metadata step=100 -o merged.safetensors",
       "tensorctl convert model.safetensors --max-shard-size 1KB -o sharded/"},
      run_convert};
}

}  // namespace tensorctl::cmd
