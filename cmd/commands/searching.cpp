#include "commands/searching.h"

#include "options/outputs.h"
#include "report/report.h"

namespace tensorctl::cmd {
namespace {

void print_bounds(const Arguments& arguments, Console& console, const Search& search) {
  Inputs inputs(arguments, console, {.carry_on = true, .headers_only = true});
  const auto truth = [](bool value) { return value ? "true" : "false"; };
  Table table({"name", "dtype", "shape", "symbolic"});
  size_t rows = 0;
  const auto print = [&](const Tensor& tensor) {
    for (const Bound& bound : search.bounds(tensor)) {
      const std::string shape = to_string(bound.shape.extents);
      const std::string symbolic = json_list(bound.shape.symbolic, truth);
      if (arguments.has("--json")) {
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
  for (const Part& part : read_all(inputs)) {
    for (const Tensor& tensor : part.bundle.tensors) {
      inputs.attempt(part.file, [&] { print(tensor); });
    }
  }
  if (rows > 0) table.print(console);
}

// As with grep, lines have names if there are several tensors.
void print_lines(const Arguments& arguments, Console& console, const Search& search) {
  arguments.forbid_with("--names", {"--no-names"});
  TextStyle style{arguments.has("--names"), arguments.has("--json"), arguments.has("--values")};
  const bool decided = style.names || style.json || arguments.has("--no-names");
  // Counts are few and come fast, so only they wait in the buffer.
  const bool streams = !arguments.has("--count");
  size_t tensors = 0;
  bool printed_unnamed = false;
  const TextSink sink = [&](std::string_view text) {
    console.print(text);
    if (streams) console.flush();
    printed_unnamed = printed_unnamed || (!style.names && !text.empty());
  };
  Inputs inputs(arguments, console, {.carry_on = true, .values = search.reads_blocks});
  inputs.for_each_batch([&](Batch& batch) {
    for (const Part& part : batch) tensors += part.bundle.tensors.size();
    // An input that failed had tensors too, and the form of the lines should not depend on that.
    if (!decided) style.names = tensors + inputs.failures() > 1;
    for (const Part& part : batch) {
      if (part.bundle.tensors.empty()) continue;
      if (style.names && printed_unnamed) {
        throw Error(ErrorKind::kUsage,
                    "the pipe has another part, but lines without names are already printed; pass "
                    "--names, or choose one tensor with --tensor",
                    part.file->path, part.bundle.tensors[0].name);
      }
      inputs.attempt(part.file, [&] { search.lines(part.bundle.tensors, style, sink); });
    }
    if (arguments.has("--limit")) inputs.abandon_finished_pipe();
  });
}

}  // namespace

OptionGroup search_options() {
  return {"Report",
          {{"--bound", "", "Give the result's largest shape, from the header"},
           json_option(),
           {"--names", "", "Start each line with the tensor's name"},
           {"--no-names", "", "Never do (default: with several tensors)"}}};
}

void run_search(const Arguments& arguments, Console& console, const Search& search) {
  if (!wants_tensors(arguments)) {
    return (arguments.has("--bound") ? print_bounds : print_lines)(arguments, console, search);
  }
  for (const std::string key : {"--bound", "--count", "--json", "--values"}) {
    if (arguments.has(key)) fail_usage(key + " prints text, so it does not go with -o or --format");
  }
  Inputs inputs(arguments, console, {.values = search.reads_blocks});
  const auto find = [&](Batch& batch) {
    for (Part& part : batch) {
      part.bundle = {.tensors = search.results(part.bundle.tensors),
                     .flattened_files = std::move(part.bundle.flattened_files)};
    }
  };
  write_outputs(arguments, console, inputs, {find});
}

}  // namespace tensorctl::cmd
