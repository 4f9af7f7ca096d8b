#include <fmt/core.h>

#include "commands/registry.h"
#include "options/change_options.h"
#include "options/input_options.h"
#include "options/output_options.h"
#include "report/console.h"
#include "tensorctl/merging.h"

namespace tensorctl::cmd {
namespace {

struct MergeArgs {
  ModelMerge settings;
  OutputArgs output;
  InputArgs input;
};

double merge_number(std::string_view key, std::string text) {
  std::erase(text, ' ');
  if (const std::optional<double> number = parse_number<double>(text)) return *number;
  fail_usage(fmt::format("{} takes numbers such as 0.5, not '{}'", key, text));
}

std::vector<double> parse_weights(const std::string& text) {
  std::vector<double> weights;
  for (const std::string& word : split_commas(text))
    weights.push_back(merge_number("--weights", word));
  return weights;
}

int run_merge(const MergeArgs& args, const Operands& operands, Console& console) {
  merge_models(source_of(args.input, operands), args.settings, output_of(args.output, console),
               console.context());
  return kDone;
}

}  // namespace

Command merge_command() {
  const auto args = std::make_shared<MergeArgs>();
  ModelMerge& settings = args->settings;
  return {"Add a LoRA to a model, or merge models into one",
          "The models, or the one model that --lora adds to",
          {{"Merging",
            {list_option("--lora", "ADAPTER", "A PEFT or kohya adapter (repeatable)",
                         settings.adapters),
             choice_option<MergeMethod>(
                 "--method", "METHOD", "linear (default), slerp, task-arithmetic or ties",
                 settings.method, {"linear", "slerp", "task-arithmetic", "ties"}),
             text_option("--base", "MODEL", "What the models were tuned from", settings.base),
             parsed_option("--weights", "A,B,...", "One for each adapter or model (default: 1)",
                           settings.weights, parse_weights),
             parsed_option("--density", "FRACTION",
                           "How much of a difference TIES keeps (default: 0.5)", settings.density,
                           [](const std::string& text) { return merge_number("--density", text); }),
             list_option("--keep", "GLOB", "Take these from the first model (repeatable)",
                         settings.keep),
             dtype_option("Default: that of the first model", settings.dtype),
             overflow_option(settings.overflow)}},
           output_options(args->output),
           model_folder_options(args->output),
           input_options(args->input)},
          {"tensorctl eval 'x * 1.5' model.safetensors --keep '*ids' -o tuned.safetensors",
           "tensorctl merge model.safetensors tuned.safetensors --weights 0.7,0.3 -o average/",
           "tensorctl merge tuned.safetensors --method ties --base model.safetensors -o trimmed/"},
          runner(args, run_merge)};
}

}  // namespace tensorctl::cmd
