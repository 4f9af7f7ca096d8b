#include "commands/registry.h"
#include "commands/searching.h"
#include "options/outputs.h"

namespace tensorctl::cmd {
namespace {

int run_unique(const Arguments& arguments, Console& console) {
  const bool counts = arguments.has("--counts");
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
  run_search(arguments, console, search);
  return kDone;
}

}  // namespace

Command unique_command() {
  return {"unique",
          "Print the distinct values, sorted",
          kInputHelp,
          {{"Search", {{"--counts", "", "Also give how often each occurs"}}},
           search_options(),
           output_options(),
           input_options()},
          {"tensorctl unique x.npy --counts", "tensorctl unique model.safetensors -o distinct.npz"},
          run_unique};
}

}  // namespace tensorctl::cmd
