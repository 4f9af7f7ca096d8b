#include <fmt/format.h>

#include <cstdlib>
#include <utility>

#include "commands/registry.h"
#include "commands/showing.h"
#include "report/report.h"
#include "tensorctl/show.h"

namespace tensorctl::cmd {
namespace {

// In the order of Reduction.
Option reduce_option() {
  return {"--reduce",
          "HOW",
          "A cell's mean (default), min, max or absmax",
          false,
          {"mean", "min", "max", "absmax"}};
}

// Two numbers with one of the separators between them.
template <typename Both, typename Number>
std::optional<Both> parse_pair(const Arguments& arguments, std::string_view key,
                               std::string_view separators, std::string_view example) {
  const std::optional<std::string> typed = arguments.value(key);
  if (!typed) return {};
  const std::string_view text = *typed;
  const size_t at = text.find_first_of(separators);
  const auto first = parse_number<Number>(text.substr(0, at));
  const auto second = parse_number<Number>(text.substr(at + 1));
  if (at == text.npos || !first || !second) {
    fail_usage(fmt::format("{} takes two numbers, such as {}, not '{}'", key, example, text));
  }
  return Both{*first, *second};
}

PlotOptions plot_options(const Arguments& arguments) {
  arguments.forbid_with("--hist", {"--reduce"});
  arguments.forbid_with("--json", {"--output"});
  for (const std::string key : {"--bins", "--log"}) {
    if (arguments.has(key) && !arguments.has("--hist")) {
      fail_usage(key + " goes with --hist; give that too");
    }
  }
  PlotOptions options{
      .size = parse_pair<PlotSize, std::int64_t>(arguments, "--size", "x,", "80x24"),
      .range = parse_pair<ValueRange, double>(arguments, "--range", ",:", "-1,1"),
      .histogram = arguments.has("--hist"),
      .bins = arguments.integer("--bins", 1),
      .log_counts = arguments.has("--log")};
  if (options.size && (options.size->width < 1 || options.size->height < 1)) {
    fail_usage("--size must be positive, such as 80x24");
  }
  if (const auto choice = arguments.choice(reduce_option())) {
    options.reduction = static_cast<Reduction>(*choice);
  }
  return options;
}

Colours colours_of(const Console& console) {
  if (!console.colour()) return Colours::kNone;
  const char* variable = std::getenv("COLORTERM");
  const std::string_view depth = variable != nullptr ? variable : "";
  return depth == "truecolor" || depth == "24bit" ? Colours::kTrue : Colours::k256;
}

PlotOptions options_for(const Shown& shown, PlotOptions options) {
  options.slice = shown.slice;
  options.title = shown.heading;
  return options;
}

void write_png(const std::string& path, const PlotOptions& options, const Arguments& arguments,
               Console& console) {
  PlotFile file(path, arguments.has("--force"));
  show_each(arguments, console, false, [&](const Shown& shown) {
    if (!shown.alone) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("a PNG holds one plot, but there are several tensors; choose one, as "
                              "with --tensor '{}'",
                              shown.tensor.name),
                  shown.tensor.origin().file);
    }
    file.draw(shown.tensor, options_for(shown, options), console.context());
  });
  file.commit();
}

int run_plot(const Arguments& arguments, Console& console) {
  PlotOptions options = plot_options(arguments);
  if (const auto path = arguments.value("--output")) {
    write_png(*path, options, arguments, console);
    return kDone;
  }
  const bool json = arguments.has("--json");
  if (const auto window = Console::window(); window && !options.size && !json) {
    options.size = {window->columns, window->rows};
  }
  bool printed = false;
  show_each(arguments, console, true, [&](const Shown& shown) {
    const PlotOptions own = options_for(shown, options);
    const std::string text =
        json ? plot_json(shown.tensor, own, console.context())
             : plot_text(shown.tensor, own, colours_of(console), console.context());
    console.print(std::exchange(printed, true) && !json ? "\n" + text : text);
    console.flush();
  });
  return kDone;
}

}  // namespace

Command plot_command() {
  return {"plot",
          "Draw a heat map or a histogram, here or as a PNG",
          kInputHelp,
          {{"Plot",
            {{"--hist", "", "Draw a histogram, of a tensor of any rank"},
             {"--bins", "N", "How many bins (default: up to 64)"},
             {"--log", "", "Put the counts on a log scale"},
             {"--range", "LOW,HIGH", "The ends of the scale, or of the bins"},
             reduce_option(),
             {"--size", "WxH", "The room: characters, or pixels for a PNG"}}},
           {"Output",
            {{"-o,--output", "PATH", "Write a PNG instead"},
             {"-f,--force", "", "Replace an existing file"},
             {"--json", "", "Print the cells or the bins as numbers"}}},
           input_options()},
          {"tensorctl plot x.npy --slice 0,1", "tensorctl plot model.safetensors --hist --log",
           "tensorctl plot model.safetensors -t fc.weight --range 0,100 -o fc.png"},
          run_plot};
}

}  // namespace tensorctl::cmd
