#include "commands/registry.h"
#include "options/change_options.h"
#include "options/input_options.h"
#include "options/output_options.h"
#include "report/console.h"

namespace tensorctl::cmd {
namespace {

struct SplitArgs {
  ModelSplit settings;
  OutputArgs output;
  InputArgs input;
};

int run_split(const SplitArgs& args, const Operands& operands, Console& console) {
  split_model(source_of(args.input, operands), args.settings, output_of(args.output, console),
              console.context());
  return kDone;
}

}  // namespace

Command split_command() {
  const auto args = std::make_shared<SplitArgs>();
  ModelSplit& settings = args->settings;
  return {"Cut tensors along an axis, into files or in a model",
          kInputHelp,
          {{"Cutting",
            {axis_option(settings.axes),
             integer_option("--parts", "N", "That many equal pieces", settings.parts, 1),
             parsed_option("--sizes", "A,B,...", "Pieces of these extents", settings.sizes,
                           parse_shape),
             flag("--unstack", "A piece for each index, without that axis", settings.unstack),
             pieces_option("--cut", "Cut within one model (repeatable)", settings.cuts)}},
           output_options(args->output),
           model_folder_options(args->output),
           input_options(args->input)},
          {"tensorctl split x.npy --unstack --out-dir samples",
           "tensorctl split model.safetensors --axis 'fc.*=0' --parts 2 --out-dir ranks",
           "tensorctl split model.safetensors --cut 'fc.*=fc.{a,b}.*' -o cut.safetensors"},
          runner(args, run_split)};
}

}  // namespace tensorctl::cmd
