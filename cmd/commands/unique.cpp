#include "commands/registry.h"
#include "commands/searching.h"
#include "options/output_options.h"

namespace tensorctl::cmd {
namespace {

struct UniqueArgs {
  bool counts = false;
  SearchArgs search;
};

int run_unique(const UniqueArgs& args, const Operands& operands, Console& console) {
  const bool counts = args.counts;
  const Context& context = console.context();
  Search search;
  search.bounds = [&](const Tensor& tensor) { return unique_bound(tensor, counts); };
  search.results = [&](std::span<const Tensor> tensors) {
    std::vector<Tensor> results;
    for (const Tensor& tensor : tensors) {
      for (Tensor& result : unique(tensor, counts, context)) results.push_back(std::move(result));
    }
    return results;
  };
  search.lines = [&](std::span<const Tensor> tensors, const TextStyle& style,
                     const TextSink& sink) {
    for (const Tensor& tensor : tensors) {
      const std::vector<Tensor> found = unique(tensor, counts, context);
      write_values(found[0], counts ? &found[1] : nullptr, style, sink, context);
    }
  };
  run_search(args.search, operands, console, search);
  return kDone;
}

}  // namespace

Command unique_command() {
  const auto args = std::make_shared<UniqueArgs>();
  return {"Print the distinct values, sorted",
          kInputHelp,
          {{"Search", {flag("--counts", "Also give how often each occurs", args->counts)}},
           search_options(args->search),
           output_options(args->search.output),
           model_folder_options(args->search.output),
           input_options(args->search.input)},
          {"tensorctl unique x.npy --counts", "tensorctl unique model.safetensors -o distinct.npz"},
          runner(args, run_unique)};
}

}  // namespace tensorctl::cmd
