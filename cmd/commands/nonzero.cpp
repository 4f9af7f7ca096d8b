#include <fmt/core.h>

#include <limits>

#include "commands/registry.h"
#include "commands/searching.h"
#include "options/outputs.h"
#include "report/report.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

NonzeroOptions nonzero_options(const Arguments& arguments) {
  arguments.forbid_with("--count", {"--values", "--as-tuple", "--size", "--bound"});
  arguments.forbid_with("--values", {"--as-tuple", "--bound"});
  if (arguments.has("--fill") && !arguments.has("--size")) {
    fail_usage("--fill goes with --size; give that too");
  }
  NonzeroOptions options{.limit = arguments.integer("--limit", 0),
                         .size_is_bound = arguments.value("--size") == "bound",
                         .as_tuple = arguments.has("--as-tuple")};
  if (!options.size_is_bound) options.size = arguments.integer("--size", 0);
  if (const auto fill = arguments.integer("--fill", std::numeric_limits<std::int64_t>::min())) {
    options.fill = *fill;
  }
  if (const auto text = arguments.value("--where")) options.where = parse_condition(*text);
  return options;
}

std::string count_line(const Tensor& tensor, std::int64_t count, const TextStyle& style) {
  if (style.json) return identify(tensor.origin().file, tensor.name).number("count", count).line();
  return fmt::format("{}{}\n", style.names ? printable_cell(tensor.name) + "\t" : "", count);
}

int run_nonzero(const Arguments& arguments, Console& console) {
  const NonzeroOptions options = nonzero_options(arguments);
  const Context& context = console.context();
  Search search{.reads_blocks = true};
  search.bounds = [&](const Tensor& tensor) { return nonzero_bound(tensor, options); };
  search.results = [&](std::span<const Tensor> tensors) {
    return nonzero(tensors, options, context);
  };
  search.lines = [&](std::span<const Tensor> tensors, const TextStyle& style,
                     const TextSink& sink) {
    if (!arguments.has("--count")) return write_nonzero(tensors, options, style, sink, context);
    const auto print = [&](const Tensor& tensor, std::int64_t count) {
      sink(count_line(tensor, count, style));
    };
    count_nonzero(tensors, options, print, context);
  };
  run_search(arguments, console, search);
  return kDone;
}

}  // namespace

Command nonzero_command() {
  return {
      "nonzero",
      "Print the indices of the nonzero elements",
      kInputHelp,
      {{"Search",
        {{"--where", "TEST", "Instead: nan, inf, nonfinite, '>0.5', 'abs>=6e4' ..."},
         {"--count", "", "Print only how many there are"},
         {"--limit", "N", "Stop after N for each tensor"},
         {"--values", "", "Add the element as a last column"},
         {"--as-tuple", "", "Give a vector for each axis"},
         {"--size", "N", "Exactly N rows, cut or filled; or 'bound'"},
         {"--fill", "INDEX", "What fills them (default: -1)"}}},
       search_options(),
       output_options(),
       input_options()},
      {"tensorctl nonzero x.npy", "tensorctl nonzero model.safetensors --count",
       "tensorctl nonzero model.safetensors --where 'abs>=95' --values --limit 2",
       "tensorctl nonzero x.npy --bound --json", "tensorctl nonzero x.npy --size 8 -o indices.npy"},
      run_nonzero};
}

}  // namespace tensorctl::cmd
