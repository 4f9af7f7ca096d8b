#include "commands/registry.h"
#include "options/change_options.h"
#include "options/input_options.h"
#include "options/output_options.h"
#include "report/console.h"

namespace tensorctl::cmd {
namespace {

struct ConvertArgs {
  ModelConversion conversion;
  OutputArgs output;
  InputArgs input;
};

int run_convert(const ConvertArgs& args, const Operands& operands, Console& console) {
  convert_model(source_of(args.input, operands), args.conversion, output_of(args.output, console),
                console.context());
  return kDone;
}

}  // namespace

Command convert_command() {
  const auto args = std::make_shared<ConvertArgs>();
  return {
      "Convert, cast, (de)quantize, rename or reshard",
      kInputHelp,
      {label_options(args->conversion),
       cast_options(args->conversion.cast),
       quantize_options(args->conversion),
       output_options(args->output),
       {"Output",
        {flag("--nested", "Keep a .pt's tree, so that training resumes",
              args->output.write.keeps_nesting)}},
       model_folder_options(args->output),
       input_options(args->input)},
      {"tensorctl convert model.safetensors --dtype bf16 -o model-bf16.safetensors",
       "tensorctl convert model.safetensors -t fc.weight -o fc.npy",
       "tensorctl convert model.safetensors --quantize int8 -o model-int8/",
       "tensorctl convert x.npy --dtype e4m3fn --overflow saturate -o x-fp8.tensor",
       "tensorctl convert image.raw --in-dtype u8 --in-shape -1,4,3 -o image.npy",
       R"(tensorctl convert model.safetensors --rename '^fc\.=head.' -o renamed.safetensors)",
       "tensorctl convert model.safetensors x.npy --set-metadata step=100 -o merged.safetensors",
       "tensorctl convert model.safetensors --max-shard-size 1KB -o sharded/"},
      runner(args, run_convert)};
}

}  // namespace tensorctl::cmd
