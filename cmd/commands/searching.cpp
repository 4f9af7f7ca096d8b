#include "commands/searching.h"

#include "options/output_options.h"
#include "report/report.h"

namespace tensorctl::cmd {
namespace {

void print_bounds(const SearchArgs& args, const Operands& operands, Console& console,
                  const Search& search) {
  ModelReader inputs(source_of(args.input, operands),
                     {.on_error = console.carrying_on(), .headers_only = true}, console.context());
  const auto truth = [](bool value) { return value ? "true" : "false"; };
  Table table({"name", "dtype", "shape", "symbolic"});
  size_t rows = 0;
  const auto print = [&](const Tensor& tensor) {
    for (const Bound& bound : search.bounds(tensor)) {
      const std::string shape = to_string(bound.shape.extents);
      const std::string symbolic = json_list(bound.shape.symbolic, truth);
      if (args.style.json) {
        console.print(identify(tensor.origin().file, bound.name)
                          .text("dtype", bound.dtype.name())
                          .json("shape", shape)
                          .json("symbolic", symbolic)
                          .line());
      } else {
        table.add({bound.name, bound.dtype.name(), shape, symbolic});
        ++rows;
      }
    }
  };
  for (const ModelPart& part : inputs.read_all()) {
    for (const Tensor& tensor : part.bundle.tensors) {
      inputs.attempt(part.file, [&] { print(tensor); });
    }
  }
  if (rows > 0) table.print(console);
}

// As with grep, lines have names if there are several tensors.
void print_lines(const SearchArgs& args, const Operands& operands, Console& console,
                 const Search& search) {
  if (args.style.names && args.no_names) fail_together("--names", "--no-names");
  TextStyle style = args.style;
  const bool decided = style.names || style.json || args.no_names;
  // Counts are few and come fast, so only they wait in the buffer.
  const bool streams = !args.count;
  size_t tensors = 0;
  bool printed_unnamed = false;
  const TextSink sink = [&](std::string_view text) {
    console.print(text);
    if (streams) console.flush();
    printed_unnamed = printed_unnamed || (!style.names && !text.empty());
  };
  ModelReader inputs(source_of(args.input, operands),
                     {.on_error = console.carrying_on(), .values = search.reads_blocks},
                     console.context());
  inputs.for_each_batch([&](ModelBatch& batch) {
    for (const ModelPart& part : batch) tensors += part.bundle.tensors.size();
    // An input that failed had tensors too, and the form of the lines should not depend on that.
    if (!decided) style.names = tensors + inputs.failures() > 1;
    for (const ModelPart& part : batch) {
      if (part.bundle.tensors.empty()) continue;
      if (style.names && printed_unnamed) {
        throw Error(
            ErrorKind::kUsage,
            "the pipe holds more than one file, but lines without names are already printed; pass "
            "--names, or choose one tensor with --tensor",
            part.file->path, part.bundle.tensors[0].name);
      }
      inputs.attempt(part.file, [&] { search.lines(part.bundle.tensors, style, sink); });
    }
    if (search.stops_early) inputs.abandon_finished_pipe();
  });
}

}  // namespace

OptionGroup search_options(SearchArgs& args) {
  return {
      "Report",
      {flag("--bound", "Give the result's largest shape, from the header", args.bound),
       json_option(args.style.json),
       flag("--names", "Start lines with names (default: if several tensors)", args.style.names),
       flag("--no-names", "Omit the names", args.no_names)}};
}

void run_search(const SearchArgs& args, const Operands& operands, Console& console,
                const Search& search) {
  if (!args.output.wants_tensors()) {
    return (args.bound ? print_bounds : print_lines)(args, operands, console, search);
  }
  for (const auto& [key, given] : {std::pair("--bound", args.bound),
                                   {"--count", args.count},
                                   {"--json", args.style.json},
                                   {"--values", args.style.values}}) {
    if (given) fail_usage(std::string(key) + " prints text, so it does not go with -o or --format");
  }
  const ModelOutput output = output_of(args.output, console);
  const ModelSource source = source_of(args.input, operands);
  ModelReader inputs(output.write.model_folder ? source_for(source, output) : source,
                     {.values = search.reads_blocks}, console.context());
  const auto find = [&](ModelBatch& batch) {
    for (ModelPart& part : batch) {
      part.bundle = {.tensors = search.results(part.bundle.tensors),
                     .flattened_files = std::move(part.bundle.flattened_files)};
    }
  };
  write_model(inputs, output, {find});
}

}  // namespace tensorctl::cmd
