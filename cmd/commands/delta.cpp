// delta, and its inverse.
#include "tensorctl/delta.h"

#include "commands/registry.h"
#include "options/input_options.h"
#include "options/output_options.h"
#include "report/console.h"

namespace tensorctl::cmd {
namespace {

struct DeltaArgs {
  OutputArgs output;
  InputArgs input;
};

int run_delta(const DeltaArgs& args, const Operands& operands, Console& console) {
  write_delta(source_with(args.input, operands), output_of(args.output, console),
              console.context());
  return kDone;
}

int run_patch(const DeltaArgs& args, const Operands& operands, Console& console) {
  apply_deltas(source_of(args.input, operands), output_of(args.output, console), console.context());
  return kDone;
}

constexpr const char* kMakesNew = "tensorctl eval 'x * 2' model.safetensors -o new.safetensors";
constexpr const char* kMakesDelta =
    "tensorctl delta model.safetensors new.safetensors -o step.tensor";

}  // namespace

Command delta_command() {
  const auto args = std::make_shared<DeltaArgs>();
  return {"Store a model as its difference from an older one",
          "OLD and NEW",
          {without(output_options(args->output),
                   {"--out-dir", "--format", "--compress", "--sidecar", "--tied"}),
           without(input_options(args->input, false), {"--slice"})},
          {kMakesNew, kMakesDelta, "tensorctl inspect step.tensor"},
          runner(args, run_delta)};
}

Command patch_command() {
  const auto args = std::make_shared<DeltaArgs>();
  return {"Apply deltas to the old model, giving the new one",
          "OLD, and then the deltas in order",
          {without(output_options(args->output), {"--out-dir", "--tied"}),
           model_folder_options(args->output), without(input_options(args->input), {"--slice"})},
          {kMakesNew, kMakesDelta,
           "tensorctl patch model.safetensors step.tensor -o again.safetensors"},
          runner(args, run_patch)};
}

}  // namespace tensorctl::cmd
