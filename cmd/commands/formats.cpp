#include <fmt/format.h>

#include "commands/registry.h"
#include "report/report.h"
#include "tensorctl/files.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

std::string json_line(const FormatSummary& format) {
  return JsonObject()
      .text("name", format.name)
      .json("extensions", json_list(format.extensions, json_string))
      .boolean("read", format.readable)
      .boolean("write", format.writable)
      .boolean("compress", format.compresses)
      .boolean("many", format.many_tensors)
      .boolean("layout", format.keeps_layout)
      .boolean("device", format.keeps_device)
      .boolean("metadata", format.keeps_metadata)
      .text("summary", format.summary)
      .line();
}

int run_formats(const bool& json, const Operands&, Console& console) {
  Table table({"name", "extensions", "writes", "keeps", "what"});
  for (const FormatSummary& format : list_formats()) {
    if (json) console.print(json_line(format));
    std::vector<std::string_view> kept;
    if (format.many_tensors) kept.emplace_back("names");
    if (format.keeps_layout) kept.emplace_back("layout");
    if (format.keeps_device) kept.emplace_back("device");
    if (format.keeps_metadata) kept.emplace_back("metadata");
    const std::string writes = !format.writable ? "no" : format.many_tensors ? "many" : "one";
    table.add({format.name, fmt::format("{}", fmt::join(format.extensions, " ")),
               writes + (format.compresses ? ", -z" : ""), fmt::format("{}", fmt::join(kept, " ")),
               format.summary});
  }
  table.fit({"keeps"});
  if (!json) table.print(console);
  return kDone;
}

}  // namespace

Command formats_command() {
  const auto json = std::make_shared<bool>();
  return {"List the file formats",
          "",
          {{"Report", {json_option(*json)}}},
          {"tensorctl formats", "tensorctl formats --json"},
          runner(json, run_formats)};
}

}  // namespace tensorctl::cmd
