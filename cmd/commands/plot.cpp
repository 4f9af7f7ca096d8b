#include <fmt/format.h>

#include <cstdlib>
#include <utility>

#include "commands/registry.h"
#include "commands/showing.h"
#include "report/console.h"
#include "tensorctl/show.h"

namespace tensorctl::cmd {
namespace {

struct PlotArgs {
  PlotOptions options;
  std::optional<std::string> png;
  bool force = false;
  bool json = false;
  InputArgs input;
};

// Two numbers with one of the separators between them.
template <typename Both, typename Number>
Both parse_pair(std::string_view text, std::string_view key, std::string_view separators,
                std::string_view example) {
  const size_t at = text.find_first_of(separators);
  const auto first = parse_number<Number>(text.substr(0, at));
  const auto second = parse_number<Number>(text.substr(at + 1));
  if (at == text.npos || !first || !second) {
    fail_usage(fmt::format("{} takes two numbers, such as {}, not '{}'", key, example, text));
  }
  return Both{*first, *second};
}

PlotSize parse_plot_size(std::string_view text) {
  const auto size = parse_pair<PlotSize, std::int64_t>(text, "--size", "x,", "80x24");
  if (size.width < 1 || size.height < 1) fail_usage("--size must be positive, such as 80x24");
  return size;
}

ValueRange parse_range(std::string_view text) {
  return parse_pair<ValueRange, double>(text, "--range", ",:", "-1,1");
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

void write_png(const std::string& path, const PlotArgs& args, const Operands& operands,
               Console& console) {
  PlotFile file(path, args.force);
  show_each(args.input, operands, console, false, [&](const Shown& shown) {
    if (!shown.alone) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("a PNG holds one plot, but there are several tensors; choose one, as "
                              "with --tensor '{}'",
                              shown.tensor.name),
                  shown.tensor.origin().file);
    }
    file.draw(shown.tensor, options_for(shown, args.options), console.context());
  });
  file.commit();
}

int run_plot(const PlotArgs& args, const Operands& operands, Console& console) {
  if (args.png) {
    write_png(*args.png, args, operands, console);
    return kDone;
  }
  PlotOptions options = args.options;
  const bool json = args.json;
  if (const auto window = Console::window(); window && !options.size && !json) {
    options.size = {window->columns, window->rows};
  }
  bool printed = false;
  show_each(args.input, operands, console, true, [&](const Shown& shown) {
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
  const auto args = std::make_shared<PlotArgs>();
  PlotOptions& options = args->options;
  return {
      "Draw a heat map or a histogram, here or as a PNG",
      kInputHelp,
      {{"Plot",
        {flag("--hist", "Draw a histogram, of a tensor of any rank", options.histogram)
             .excludes({"--reduce"}),
         integer_option("--bins", "N", "How many bins (default: up to 64)", options.bins, 1)
             .needs("--hist"),
         flag("--log", "Put the counts on a log scale", options.log_counts).needs("--hist"),
         parsed_option("--range", "LOW,HIGH", "The ends of the scale, or of the bins",
                       options.range, parse_range),
         choice_option<Reduction>("--reduce", "HOW", "A cell's mean (default), min, max or absmax",
                                  options.reduction, {"mean", "min", "max", "absmax"}),
         parsed_option("--size", "WxH", "Maximum size, in characters, or pixels for a PNG",
                       options.size, parse_plot_size)}},
       {"Output",
        {text_option("-o,--output", "PATH", "Write a PNG instead", args->png),
         flag("-f,--force", "Replace an existing file", args->force),
         flag("--json", "Print the cells or the bins as numbers", args->json)
             .excludes({"--output"})}},
       input_options(args->input)},
      {"tensorctl plot x.npy --slice 0,1", "tensorctl plot model.safetensors --hist --log",
       "tensorctl plot model.safetensors -t fc.weight --range 0,100 -o fc.png"},
      runner(args, run_plot)};
}

}  // namespace tensorctl::cmd
