#include "commands/registry.h"
#include "options/input_options.h"
#include "options/output_options.h"
#include "report/console.h"

namespace tensorctl::cmd {
namespace {

struct ViewArgs {
  std::optional<std::string> dtype;
  std::optional<std::int64_t> bits;
  std::optional<Shape> shape;
  OutputArgs output;
  InputArgs input;
};

int run_view(const ViewArgs& args, const Operands& operands, Console& console) {
  if (!args.dtype && !args.shape) fail_usage("view needs --dtype or --shape");
  std::optional<DType> dtype;
  if (args.dtype) dtype = parse_dtype(*args.dtype, args.bits);
  const ModelOutput output = output_of(args.output, console);
  ModelReader inputs(source_for(source_of(args.input, operands), output), {.notes_layout = true},
                     console.context());
  const auto relabel = [&](ModelBatch& batch) {
    for (ModelPart& part : batch) {
      for (Tensor& tensor : part.bundle.tensors) tensor = view(tensor, dtype, args.shape);
    }
  };
  write_model(inputs, output, {relabel});
  return kDone;
}

}  // namespace

Command view_command() {
  const auto args = std::make_shared<ViewArgs>();
  return {"Give the same bytes another dtype or shape",
          kInputHelp,
          {{"Labels",
            {text_option("--dtype", "DTYPE", "The new dtype; another width resizes the last axis",
                         args->dtype),
             integer_option("--bits", "N", "The width of an opaque --dtype", args->bits, 1)
                 .needs("--dtype"),
             parsed_option("--shape", "SHAPE", "One extent may be -1, and '' is a scalar",
                           args->shape, parse_shape)}},
           output_options(args->output),
           model_folder_options(args->output),
           input_options(args->input)},
          {"tensorctl convert x.npy --dtype bf16 | tensorctl view --dtype u16 -o bits.npy",
           "tensorctl view bits.npy --dtype bf16 --shape 3,-1 | tensorctl inspect",
           "tensorctl view bits.npy --dtype posit16 --bits 16 -o posit.tensor"},
          runner(args, run_view)};
}

}  // namespace tensorctl::cmd
