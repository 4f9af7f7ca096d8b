#include "commands/registry.h"
#include "commands/showing.h"
#include "report/report.h"
#include "tensorctl/show.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

struct PrintArgs {
  bool all = false;
  bool elide = false;
  std::optional<std::int64_t> edge;
  std::optional<std::int64_t> width;
  bool names = false;
  bool no_names = false;
  bool json = false;
  InputArgs input;
};

PrintOptions print_options(const PrintArgs& args, const Console& console) {
  const std::optional<Window> window = Console::window();
  PrintOptions options{.colour = console.colour(), .json = args.json};
  options.width = args.width.value_or(window ? window->columns : options.width);
  if (args.edge) {
    options.elision = {.edge = *args.edge, .threshold = 0};
  } else if (args.elide || (window && !args.all)) {
    options.elision = Elision{};
  }
  return options;
}

int run_print(const PrintArgs& args, const Operands& operands, Console& console) {
  PrintOptions options = print_options(args, console);
  const bool never_named = options.json || args.no_names;
  const bool always_named = args.names || Console::window();
  bool printed = false;
  bool printed_unnamed = false;
  show_each(args.input, operands, console, true, [&](const Shown& shown) {
    const bool named = !never_named && (always_named || !shown.alone);
    if (named && printed_unnamed) {
      throw Error(
          ErrorKind::kUsage,
          "the pipe holds more than one file, but values without a heading are already printed; "
          "pass --names, or choose one tensor with --tensor",
          shown.tensor.origin().file, shown.tensor.name);
    }
    std::string lead = printed && !options.json ? "\n" : "";
    if (named) lead += console.heading(shown.heading);
    const TextSink print = console.printing_after(lead);
    bool line_is_open = false;
    const TextSink sink = [&](std::string_view text) {
      print(text);
      line_is_open = !text.ends_with('\n');
      printed = true;
      printed_unnamed = !named;
    };
    options.slice = shown.slice;
    try {
      print_values(shown.tensor, options, sink, console.context());
    } catch (const Error&) {
      if (line_is_open) console.print("\n");
      throw;
    }
    console.flush();
  });
  return kDone;
}

}  // namespace

Command print_command() {
  const auto args = std::make_shared<PrintArgs>();
  return {
      "Print the values, as NumPy does",
      kInputHelp,
      {{"Report",
        {flag("--all", "Show every element, even on a terminal", args->all)
             .excludes({"--elide", "--edge"}),
         flag("--elide", "Shorten a large tensor, even off a terminal", args->elide),
         integer_option("--edge", "N", "Show only N entries at each end of an axis", args->edge, 1),
         integer_option("--width", "N", "Wrap there; 0: never (default: terminal, or 75)",
                        args->width, 0),
         flag("--names", "Add headings (default: if several, or on a terminal)", args->names)
             .excludes({"--no-names"}),
         flag("--no-names", "Omit the headings: name, dtype and shape", args->no_names),
         json_option(args->json)
             .excludes({"--elide", "--edge", "--width", "--names", "--no-names"})}},
       input_options(args->input)},
      {"tensorctl print x.npy --slice 0,1", "tensorctl print model.safetensors --edge 2",
       "tensorctl print model.safetensors -t fc.bias --json | jq .values"},
      runner(args, run_print)};
}

}  // namespace tensorctl::cmd
