#include "commands/registry.h"
#include "options/change_options.h"
#include "options/input_options.h"
#include "options/output_options.h"
#include "report/console.h"

namespace tensorctl::cmd {
namespace {

struct ConcatArgs {
  ModelConcat settings;
  OutputArgs output;
  InputArgs input;
};

int run_concat(const ConcatArgs& args, const Operands& operands, Console& console) {
  concat_model(source_of(args.input, operands), args.settings, output_of(args.output, console),
               console.context());
  return kDone;
}

}  // namespace

Command concat_command() {
  const auto args = std::make_shared<ConcatArgs>();
  ModelConcat& settings = args->settings;
  return {
      "Join tensors along an axis, across files or in a model",
      kInputHelp,
      {{"Joining",
        {axis_option(settings.axes), flag("--stack", "Join along a new axis", settings.stack),
         pieces_option("--join", "Join within one model (repeatable)", settings.joins)}},
       cast_options(settings.cast),
       without(output_options(args->output), {"--out-dir"}),
       model_folder_options(args->output),
       input_options(args->input)},
      {"tensorctl concat x.npy x.npy -o batch.npy",
       "tensorctl concat model.safetensors model.safetensors --axis 'fc.*=0' -o wide.safetensors",
       "tensorctl split model.safetensors --cut 'fc.*=fc.{a,b}.*' -o cut.safetensors",
       "tensorctl concat cut.safetensors --join 'fc.{a,b}.*=fc.*' -o joined.safetensors"},
      runner(args, run_concat)};
}

}  // namespace tensorctl::cmd
