#include <fmt/format.h>

#include "commands/registry.h"
#include "report/report.h"
#include "tensorctl/tensor.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

std::string json_line(const DTypeSummary& summary) {
  const DType& dtype = summary.dtype;
  JsonObject object;
  object.text("name", dtype.name())
      .text("kind", to_string(dtype.kind()))
      .number("bits", dtype.bits());
  if (dtype.block() > 1) object.number("block", dtype.block());
  object.json("aliases", json_list(summary.aliases, json_string));
  if (dtype.has_values()) {
    object.json("lowest", summary.lowest)
        .json("highest", summary.highest)
        .json("smallest", summary.smallest)
        .boolean("inf", summary.has_infinity)
        .boolean("nan", summary.has_nan);
  }
  return object.line();
}

int run_dtypes(const bool& json, const Operands&, Console& console) {
  Table table({"name", "kind", ">bits", ">highest", "special", "also"});
  for (const DTypeSummary& summary : list_dtypes()) {
    const DType& dtype = summary.dtype;
    if (json) console.print(json_line(summary));
    table.add({dtype.name(), std::string(to_string(dtype.kind())),
               std::to_string(dtype.bits()) +
                   (dtype.block() > 1 ? fmt::format("/{}", dtype.block()) : ""),
               summary.highest,
               summary.has_infinity ? "inf nan"
               : summary.has_nan    ? "nan"
                                    : "",
               fmt::format("{}", fmt::join(summary.aliases, " "))});
  }
  table.fit({"highest"});
  if (!json) table.print(console);
  return kDone;
}

}  // namespace

Command dtypes_command() {
  const auto json = std::make_shared<bool>();
  return {"List the dtypes",
          "",
          {{"Report", {json_option(*json)}}},
          {"tensorctl dtypes", "tensorctl dtypes --json"},
          runner(json, run_dtypes)};
}

}  // namespace tensorctl::cmd
