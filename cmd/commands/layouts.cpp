#include <fmt/format.h>

#include "commands/registry.h"
#include "report/report.h"
#include "tensorctl/tensor.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

struct LayoutsArgs {
  std::optional<Shape> shape;
  std::vector<std::string> names;
  bool json = false;
};

void list_names(const std::vector<LayoutSummary>& summaries, bool json, Console& console) {
  Table table({"name", "fits", "meaning"});
  for (const LayoutSummary& summary : summaries) {
    const std::string ranks = LayoutName(summary.name).ranks();
    if (json) {
      console.print(JsonObject()
                        .text("name", summary.name)
                        .json("aliases", json_list(summary.aliases, json_string))
                        .text("fits", ranks)
                        .text("meaning", summary.meaning)
                        .line());
    }
    const std::string also = fmt::format(" (also {})", fmt::join(summary.aliases, ", "));
    table.add({summary.name, ranks, summary.meaning + (summary.aliases.empty() ? "" : also)});
  }
  if (json) return;
  table.fit({});
  table.print(console);
  console.print(
      "Tags (acdb, aBcd8b) and axis letters (nhwc, nChw8c, OIhw16i16o) are layouts too.\n");
}

void list_for_shape(const std::vector<LayoutSummary>& summaries, const Shape& shape, bool json,
                    Console& console) {
  Table table({"name", "tag", "physical shape", "strides", "texture x,y,z"});
  for (const LayoutSummary& summary : summaries) {
    const LayoutName name(summary.name);
    const std::optional<Layout> layout = name.for_rank(shape.size());
    if (!layout) continue;
    const std::string stored = to_string(physical_shape(shape, *layout));
    const std::optional<Shape> steps = strides(shape, *layout);
    const auto texels = name.texture_extents(shape);
    const std::string extents = texels ? to_string(Shape(texels->begin(), texels->end())) : "";
    if (json) {
      JsonObject object;
      object.text("name", summary.name)
          .text("layout", layout->tag())
          .json("physical_shape", stored)
          .json("strides", steps ? to_string(*steps) : "null");
      if (texels) object.json("texture_extents", extents);
      console.print(object.line());
    }
    table.add({summary.name, layout->tag(), stored, steps ? to_string(*steps) : "", extents});
  }
  table.fit({"texture x,y,z", "strides"});
  if (!json) table.print(console);
}

int run_layouts(const LayoutsArgs& args, const Operands&, Console& console) {
  if (!args.shape) {
    list_names(list_layouts(), args.json, console);
    return kDone;
  }
  const Shape& shape = *args.shape;
  std::vector<LayoutSummary> summaries;
  summaries.reserve(args.names.size());
  for (const std::string& name : args.names) summaries.push_back({name});
  element_count(shape);  // these two refuse a shape that no tensor can have
  Layout::row_major(shape.size());
  for (const LayoutSummary& summary : summaries) {
    const LayoutName name(summary.name);
    if (name.for_rank(shape.size())) continue;
    fail_usage(fmt::format("the layout {} needs {}, but the shape {} has rank {}", summary.name,
                           name.ranks(), to_string(shape), shape.size()));
  }
  list_for_shape(summaries.empty() ? list_layouts() : summaries, shape, args.json, console);
  return kDone;
}

}  // namespace

Command layouts_command() {
  const auto args = std::make_shared<LayoutsArgs>();
  return {
      "List the layouts, or how each would store a shape",
      "",
      {{"Report",
        {parsed_option("--shape", "SHAPE", "Show tags, strides and texture extents for it",
                       args->shape, parse_shape),
         list_option("--layout", "LAYOUT", "Show only this name or tag (repeatable)", args->names)
             .needs("--shape"),
         json_option(args->json)}}},
      {"tensorctl layouts", "tensorctl layouts --shape 2,3,5,7",
       "tensorctl layouts --shape 64,3,7,7 --layout OIhw16i16o --json"},
      runner(args, run_layouts)};
}

}  // namespace tensorctl::cmd
