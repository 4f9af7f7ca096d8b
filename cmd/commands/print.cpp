#include <utility>

#include "commands/registry.h"
#include "commands/showing.h"
#include "report/report.h"
#include "tensorctl/show.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

PrintOptions print_options(const Arguments& arguments, const Console& console) {
  arguments.forbid_with("--all", {"--elide", "--edge"});
  arguments.forbid_with("--json", {"--elide", "--edge", "--width", "--names", "--no-names"});
  arguments.forbid_with("--names", {"--no-names"});
  const std::optional<Window> window = Console::window();
  PrintOptions options{.colour = console.colour(), .json = arguments.has("--json")};
  options.width =
      arguments.integer("--width", 0).value_or(window ? window->columns : options.width);
  if (const auto edge = arguments.integer("--edge", 1)) {
    options.elision = {.edge = *edge, .threshold = 0};
  } else if (arguments.has("--elide") || (window && !arguments.has("--all"))) {
    options.elision = Elision{};
  }
  return options;
}

int run_print(const Arguments& arguments, Console& console) {
  PrintOptions options = print_options(arguments, console);
  const bool never_named = options.json || arguments.has("--no-names");
  const bool always_named = arguments.has("--names") || Console::window();
  bool printed = false;
  bool printed_unnamed = false;
  show_each(arguments, console, true, [&](const Shown& shown) {
    const bool named = !never_named && (always_named || !shown.alone);
    if (named && printed_unnamed) {
      throw Error(ErrorKind::kUsage,
                  "the pipe has another part, but values without a heading are already printed; "
                  "pass --names, or choose one tensor with --tensor",
                  shown.tensor.origin().file, shown.tensor.name);
    }
    // It waits for the first values, so that a tensor that fails at once prints nothing.
    std::string lead = printed && !options.json ? "\n" : "";
    if (named) {
      const std::string heading = printable(shown.heading);
      lead += console.colour() ? "\x1b[1m" + heading + "\x1b[0m\n" : heading + "\n";
    }
    bool line_is_open = false;
    const TextSink sink = [&](std::string_view text) {
      console.print(std::exchange(lead, {}));
      console.print(text);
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
  return {"print",
          "Print the values, as NumPy does",
          kInputHelp,
          {{"Report",
            {{"--all", "", "Show every element, even on a terminal"},
             {"--elide", "", "Shorten a large tensor, even off a terminal"},
             {"--edge", "N", "Show only N entries at each end of an axis"},
             {"--width", "N", "Wrap there; 0: never (default: terminal, or 75)"},
             {"--names", "", "Head each tensor with its name, dtype and shape"},
             {"--no-names", "", "Never do (default: if several, or on a terminal)"},
             json_option()}},
           input_options()},
          {"tensorctl print x.npy --slice 0,1", "tensorctl print model.safetensors --edge 2",
           "tensorctl print model.safetensors -t fc.bias --json | jq .values"},
          run_print};
}

}  // namespace tensorctl::cmd
