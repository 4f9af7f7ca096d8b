#include <fmt/core.h>

#include <limits>

#include "commands/registry.h"
#include "commands/searching.h"
#include "options/output_options.h"
#include "report/report.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

struct NonzeroArgs {
  NonzeroOptions options;
  SearchArgs search;
};

Option size_option(NonzeroOptions& options) {
  return {"--size", "N", "Exactly N rows, cut or filled; or 'bound'",
          [&options](const std::string& text) {
            options.size_is_bound = text == "bound";
            if (!options.size_is_bound) options.size = integer_for("--size", text, 0);
          }};
}

std::string count_line(const Tensor& tensor, std::int64_t count, const TextStyle& style) {
  if (style.json) return identify(tensor.origin().file, tensor.name).number("count", count).line();
  return fmt::format("{}{}\n", style.names ? printable_cell(tensor.name) + "\t" : "", count);
}

int run_nonzero(const NonzeroArgs& args, const Operands& operands, Console& console) {
  const NonzeroOptions& options = args.options;
  const Context& context = console.context();
  Search search{.reads_blocks = true, .stops_early = options.limit.has_value()};
  search.bounds = [&](const Tensor& tensor) { return nonzero_bound(tensor, options); };
  search.results = [&](std::span<const Tensor> tensors) {
    return nonzero(tensors, options, context);
  };
  search.lines = [&](std::span<const Tensor> tensors, const TextStyle& style,
                     const TextSink& sink) {
    if (!args.search.count) return write_nonzero(tensors, options, style, sink, context);
    const auto print = [&](const Tensor& tensor, std::int64_t count) {
      sink(count_line(tensor, count, style));
    };
    count_nonzero(tensors, options, print, context);
  };
  run_search(args.search, operands, console, search);
  return kDone;
}

}  // namespace

Command nonzero_command() {
  const auto args = std::make_shared<NonzeroArgs>();
  NonzeroOptions& options = args->options;
  return {
      "Print the indices of the nonzero elements",
      kInputHelp,
      {{"Search",
        {parsed_option("--where", "TEST", "Instead: nan, inf, nonfinite, '>0.5', 'abs>=6e4' ...",
                       options.where, parse_condition),
         flag("--count", "Print only how many there are", args->search.count)
             .excludes({"--values", "--as-tuple", "--size", "--bound"}),
         integer_option("--limit", "N", "Stop after N for each tensor", options.limit, 0),
         flag("--values", "Add the element as a last column", args->search.style.values)
             .excludes({"--as-tuple", "--bound"}),
         flag("--as-tuple", "Give a vector for each axis", options.as_tuple), size_option(options),
         integer_option("--fill", "INDEX", "What fills them (default: -1)", options.fill,
                        std::numeric_limits<std::int64_t>::min())
             .needs("--size")}},
       search_options(args->search),
       output_options(args->search.output),
       model_folder_options(args->search.output),
       input_options(args->search.input)},
      {"tensorctl nonzero x.npy", "tensorctl nonzero model.safetensors --count",
       "tensorctl nonzero model.safetensors --where 'abs>=95' --values --limit 2",
       "tensorctl nonzero x.npy --bound --json", "tensorctl nonzero x.npy --size 8 -o indices.npy"},
      runner(args, run_nonzero)};
}

}  // namespace tensorctl::cmd
