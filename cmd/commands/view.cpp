#include "commands/registry.h"
#include "options/outputs.h"

namespace tensorctl::cmd {
namespace {

int run_view(const Arguments& arguments, Console& console) {
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  if (const auto name = arguments.value("--dtype")) {
    dtype = parse_dtype(*name, arguments.integer("--bits", 1));
  } else if (arguments.has("--bits")) {
    fail_usage("--bits is the width of a --dtype; give that too");
  }
  if (const auto text = arguments.value("--shape")) shape = parse_shape(*text);
  if (!dtype && !shape) fail_usage("view needs --dtype or --shape");
  Inputs inputs(arguments, console, {.notes_layout = true});
  const auto relabel = [&](Batch& batch) {
    for (Part& part : batch) {
      for (Tensor& tensor : part.bundle.tensors) tensor = view(tensor, dtype, shape);
    }
  };
  write_outputs(arguments, console, inputs, {relabel});
  return kDone;
}

}  // namespace

Command view_command() {
  return {"view",
          "Give the same bytes another dtype or shape",
          kInputHelp,
          {{"Labels",
            {{"--dtype", "DTYPE", "Another width rescales the last axis"},
             {"--bits", "N", "The width of an opaque --dtype"},
             {"--shape", "SHAPE", "One extent may be -1, and '' is a scalar"}}},
           output_options(),
           input_options()},
          {"tensorctl convert x.npy --dtype bf16 | tensorctl view --dtype u16 -o bits.npy",
           "tensorctl view bits.npy --dtype bf16 --shape 3,-1 | tensorctl inspect",
           "tensorctl view bits.npy --dtype posit16 --bits 16 -o posit.tensor"},
          run_view};
}

}  // namespace tensorctl::cmd
