#include <algorithm>

#include "commands/registry.h"
#include "options/change_options.h"
#include "options/input_options.h"
#include "options/output_options.h"
#include "report/console.h"

namespace tensorctl::cmd {
namespace {

struct RepackArgs {
  ModelRepack repack;
  OutputArgs output;
  InputArgs input;
};

LayoutName parse_layout_name(const std::string& text) { return LayoutName(text); }

std::vector<int> parse_axes(const std::string& text) {
  std::vector<int> axes;
  for (const std::int64_t axis : parse_shape(text)) {
    axes.push_back(static_cast<int>(std::clamp<std::int64_t>(axis, -1000, 1000)));
  }
  return axes;
}

int run_repack(const RepackArgs& args, const Operands& operands, Console& console) {
  repack_model(source_of(args.input, operands), args.repack, output_of(args.output, console),
               console.context());
  return kDone;
}

}  // namespace

Command repack_command() {
  const auto args = std::make_shared<RepackArgs>();
  ModelRepack& settings = args->repack;
  return {"Change the memory layout, or the order of the axes",
          kInputHelp,
          {{"Layout",
            {parsed_option("--to,--layout", "LAYOUT", "The layout to write (default: row-major)",
                           settings.to, parse_layout_name),
             parsed_option("--from", "LAYOUT", "The layout that the input is already in",
                           settings.from, parse_layout_name),
             parsed_option("--logical-shape", "SHAPE",
                           "With a blocked --from: the shape without padding",
                           settings.logical_shape, parse_shape),
             parsed_option("--permute", "AXES", "Reorder the logical axes, as numpy.transpose",
                           settings.permute, parse_axes),
             text_option("--pad-value", "NUMBER", "What padding holds (default: zero bits)",
                         settings.pad_value)}},
           cast_options(settings.cast),
           output_options(args->output),
           model_folder_options(args->output),
           input_options(args->input)},
          {"tensorctl repack model.safetensors --to channels-last -o model-cl.tensor",
           "tensorctl repack x.npy --from nchw --to nhwc --dtype f16 -o x-nhwc.raw",
           "tensorctl repack x.npy --to nChw4c -o x-4c.npy",
           "tensorctl repack x-4c.npy --from nChw4c --logical-shape 1,3,4,4 -o x-back.npy",
           "tensorctl repack x.npy --permute 0,2,3,1 --dry-run"},
          runner(args, run_repack)};
}

}  // namespace tensorctl::cmd
