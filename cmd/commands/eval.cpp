#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "commands/registry.h"
#include "options/change_options.h"
#include "options/input_options.h"
#include "options/output_options.h"
#include "report/console.h"
#include "tensorctl/expression.h"
#include "tensorctl/show.h"

namespace tensorctl::cmd {
namespace {

struct EvalArgs {
  ModelEval settings;
  OutputArgs output;
  InputArgs input;
};

// The length of NAME in NAME=PATH, or 0 for a plain path.
size_t operand_name_length(const std::string& word) {
  const auto end =
      std::ranges::find_if(word, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
  const bool is_named = end != word.end() && *end == '=' && (word[0] < '0' || word[0] > '9');
  return is_named ? end - word.begin() : 0;
}

void show_results(const std::vector<Tensor>& results, const Window& window, bool& is_first,
                  Console& console) {
  const PrintOptions options{
      .elision = Elision{}, .width = window.columns, .colour = console.colour()};
  for (const Tensor& tensor : results) {
    const std::string lead =
        (std::exchange(is_first, false) ? "" : "\n") +
        console.heading(
            fmt::format("{}  {} {}", tensor.name, tensor.dtype.name(), to_string(tensor.shape)));
    print_values(tensor, options, console.printing_after(lead), console.context());
  }
}

int run_eval(const EvalArgs& args, const Operands& operands, Console& console) {
  if (operands.empty())
    fail_usage("eval needs an expression, in quotes: tensorctl eval 'x * 2' x.npy");
  const Expression expression(operands[0]);
  ModelEval settings = args.settings;
  Operands paths;
  bool needs_x = std::ranges::count(expression.operands(), "x") > 0;
  for (const std::string& word : std::span(operands).subspan(1)) {
    if (const size_t length = operand_name_length(word); length > 0) {
      settings.operands.emplace_back(word.substr(0, length), word.substr(length + 1));
      needs_x = needs_x && !word.starts_with("x=");
    } else {
      paths.push_back(word);
    }
  }
  const ModelSource source = needs_x || !args.input.lists.empty() ? source_of(args.input, paths)
                                                                  : source_with(args.input, paths);
  const std::optional<Window> window = Console::window();
  if (window && !args.output.wants_tensors()) {
    bool is_first = true;
    const auto show = [&](const std::vector<Tensor>& results) {
      show_results(results, *window, is_first, console);
    };
    visit_results(expression, source, settings, show, console.context());
  } else {
    eval_model(expression, source, settings, output_of(args.output, console), console.context());
  }
  return kDone;
}

std::string language_help() {
  constexpr size_t kWidth = 79;
  std::string text =
      "Operators, as in NumPy:\n"
      "  + - * / // % ** @ < <= > >= == != & | ^ ~ << >> x[0, :, None] x[ids] x.T\n"
      "Casts:\n"
      "  the name of any dtype, as in int8(x)";
  std::string group;
  for (const FunctionSummary& function : list_functions()) {
    if (std::exchange(group, function.group) != function.group) text += "\n" + group + ":\n ";
    const std::string entry = fmt::format(" {}({})", function.name, function.parameters);
    if (text.size() - text.rfind('\n') + entry.size() > kWidth) text += "\n ";
    text += entry;
  }
  return text + "\n";
}

}  // namespace

Command eval_command() {
  const auto args = std::make_shared<EvalArgs>();
  EvalOptions& options = args->settings.options;
  return {.summary = "Compute an expression, written as in NumPy",
          .operands = "The expression; inputs for x; NAME=PATH for others",
          .groups = {{"Result",
                      {dtype_option("Default: what torch would give", options.dtype),
                       overflow_option(options.cast.overflow),
                       list_option("--keep", "GLOB", "Pass these tensors through (repeatable)",
                                   args->settings.keep),
                       integer_option("--seed", "N", "For rand and randn (default: 0)",
                                      options.seed, 0)}},
                     output_options(args->output),
                     model_folder_options(args->output),
                     input_options(args->input)},
          .examples = {"tensorctl eval '(x - mean(x)) / std(x)' x.npy -o normalised.npy",
                       "tensorctl eval 'argtopk(softmax(x), 2)' x.npy | tensorctl print",
                       "tensorctl eval 'max(abs(a - b))' a=x.npy b=x.npy | tensorctl print",
                       "tensorctl eval 'randn(1, 3, 224, 224)' --seed 1 -o noise.npy"},
          .run = runner(args, run_eval),
          .details = language_help(),
          .starts_with_text = true};
}

}  // namespace tensorctl::cmd
