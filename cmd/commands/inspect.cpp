#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "commands/registry.h"
#include "options/input_options.h"
#include "report/report.h"
#include "report/stats_columns.h"
#include "tensorctl/select.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

struct InspectArgs {
  bool json = false;
  bool stats = false;
  bool metadata = false;
  bool no_fold = false;
  std::optional<std::int64_t> depth;
  InputArgs input;
};

// What --stats found for each tensor, in the order read. Empty without that option.
using Measured = std::vector<std::optional<Statistics>>;

struct Row {
  const Tensor* tensor;
  const Statistics* statistics;  // may be null
  QuantizedSummary quantized;
};

std::string piece_json(const RankPiece& piece) {
  return JsonObject()
      .json("global_shape", piece.global_shape ? to_string(*piece.global_shape) : "null")
      .json("placements", json_list(piece.placements, json_string))
      .str();
}

std::string json_line(const Tensor& tensor, const std::optional<Statistics>& statistics,
                      const QuantizedSummary& quantized) {
  const Origin& origin = tensor.origin();
  const std::optional<Shape> steps = strides(tensor.shape, tensor.layout);
  JsonObject object = identify(origin.file, tensor.name);
  object.text("dtype", tensor.dtype.name())
      .json("shape", to_string(tensor.shape))
      .text("layout", tensor.layout.tag())
      .json("physical_shape", to_string(physical_shape(tensor.shape, tensor.layout)))
      .json("strides", steps ? to_string(*steps) : "null")
      .text("device", to_string(tensor.device))
      .number("nbytes", tensor.nbytes());
  if (!origin.codec.empty()) object.text("codec", origin.codec);
  if (origin.stored_bytes) object.number("stored", *origin.stored_bytes);
  if (origin.alias_of) object.text("alias_of", *origin.alias_of);
  if (!origin.unreadable.empty()) object.text("unreadable", origin.unreadable);
  if (origin.piece) object.json("shard", piece_json(*origin.piece));
  if (quantized.role.kind == QuantizedRole::Kind::kCodes) {
    const std::string& scheme = quantized.role.scheme;
    object.json("quantization",
                JsonObject()
                    .text("scheme", scheme.empty() ? "unknown" : scheme)
                    .json("shape", quantized.shape ? to_string(*quantized.shape) : "null")
                    .str());
  }
  if (!quantized.codes.empty()) object.text("companion_of", quantized.codes);
  if (statistics) object.json("stats", stats_json(*statistics, tensor.dtype));
  return object.line();
}

std::string stored_as(std::int64_t stored, std::int64_t bytes) {
  if (bytes == 0) return human_bytes(stored);
  return fmt::format("{} ({:.1f}%)", human_bytes(stored),
                     100 * static_cast<double>(stored) / static_cast<double>(bytes));
}

std::string remark_on(const Tensor& tensor, const QuantizedSummary& quantized) {
  const Origin& origin = tensor.origin();
  if (quantized.role.kind == QuantizedRole::Kind::kCodes && tensor.dtype.block() == 1) {
    return (quantized.role.scheme.empty() ? "quantized" : quantized.role.scheme) +
           (quantized.shape ? " of " + to_string(*quantized.shape) : "");
  }
  if (origin.stored_bytes) {
    return origin.codec + ": " + stored_as(*origin.stored_bytes, tensor.nbytes());
  }
  if (!origin.codec.empty()) return origin.codec;
  if (!origin.unreadable.empty()) return "unreadable: " + origin.unreadable;
  if (origin.piece) {
    const std::optional<Shape>& whole = origin.piece->global_shape;
    return whole ? "a piece of " + to_string(*whole) : "a piece";
  }
  return origin.alias_of ? "alias of " + *origin.alias_of : "";
}

// Each input's tensors in natural order, even where they came in several parts or shards.
std::vector<Row> in_table_order(const ModelBatch& parts, const Measured& measured,
                                const QuantizationSurvey& survey) {
  std::vector<Row> rows;
  std::ptrdiff_t input_start = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    for (const Tensor& tensor : parts[i].bundle.tensors) {
      const size_t at = rows.size();
      rows.push_back({&tensor, at < measured.size() && measured[at] ? &*measured[at] : nullptr,
                      survey.summary_of(tensor)});
    }
    if (i + 1 < parts.size() && parts[i + 1].operand == parts[i].operand) continue;
    std::stable_sort(rows.begin() + input_start, rows.end(), [](const Row& a, const Row& b) {
      return natural_less(a.tensor->name, b.tensor->name);
    });
    input_start = std::ssize(rows);
  }
  return rows;
}

// From the name to the size.
std::vector<std::string> cells_for(const std::string& name, const Tensor& tensor,
                                   std::int64_t bytes) {
  const std::string& tag = tensor.layout.tag();
  return {name,
          tensor.dtype.name(),
          to_string(tensor.shape),
          tag.empty() ? "-" : tag,
          to_string(tensor.device),
          human_bytes(bytes)};
}

void print_table(const std::vector<Row>& rows, bool show_files, bool show_stats, Console& console) {
  const StatsColumns stats;
  std::vector<std::string> titles = {"name", "dtype", "shape", "layout", "device", ">size"};
  if (show_files) titles.insert(titles.begin(), "file");
  if (show_stats) stats.add_titles(titles);
  titles.emplace_back();
  Table table(titles);
  for (const auto& [tensor, statistics, quantized] : rows) {
    std::vector<std::string> cells = cells_for(tensor->name, *tensor, tensor->nbytes());
    if (show_files) cells.insert(cells.begin(), tensor->origin().file);
    if (show_stats) stats.add_cells(statistics, cells);
    const Finding finding = statistics != nullptr ? finding_in(*statistics) : Finding{};
    cells.push_back(show_stats ? finding.text : remark_on(*tensor, quantized));
    table.add(cells, finding.tone);
  }
  if (show_stats) table.fit({"layout", "device", "size", "file", "zero", "dtype", "shape"});
  if (!show_stats) table.fit({"device", "layout"});
  if (!rows.empty()) table.print(console);
}

// A row stands for the tensors that differ only in the numbers of their layers.
bool print_folded(const std::vector<Row>& rows, Console& console) {
  std::vector<std::string> names;
  std::vector<std::string> keys;
  for (const auto& [tensor, statistics, quantized] : rows) {
    names.push_back(tensor->name);
    keys.push_back(
        fmt::format("{} {} {} {} {}", tensor->dtype.name(), to_string(tensor->shape),
                    tensor->layout.tag(), to_string(tensor->device),
                    tensor->origin().codec.empty() ? remark_on(*tensor, quantized) : ""));
  }
  const std::vector<FoldedName> folded = fold_names(names, keys);
  if (folded.size() == rows.size()) return false;
  Table table({"name", ">count", "dtype", "shape", "layout", "device", ">size", ""});
  bool is_plain = true;
  for (const FoldedName& group : folded) {
    const auto& [tensor, statistics, quantized] = rows[group.members[0]];
    std::int64_t bytes = 0;
    for (size_t i = 0; i < group.members.size(); ++i)
      bytes = saturating_add(bytes, tensor->nbytes());
    const std::string& codec = tensor->origin().codec;
    is_plain = is_plain && tensor->layout.is_row_major() && tensor->device == Device{};
    std::vector<std::string> cells = cells_for(group.name, *tensor, bytes);
    cells.insert(cells.begin() + 1, std::to_string(group.members.size()));
    cells.push_back(codec.empty() ? remark_on(*tensor, quantized) : codec);
    table.add(cells);
  }
  table.fit(is_plain ? std::vector<std::string>{"device", "layout", "count"}
                     : std::vector<std::string>{"count"});
  table.print(console);
  return true;
}

void print_by_prefix(const std::vector<Row>& rows, std::int64_t depth, bool json,
                     Console& console) {
  struct Sums {
    std::int64_t count = 0;
    std::int64_t elements = 0;
    std::int64_t bytes = 0;
  };
  std::vector<std::string_view> order;
  std::unordered_map<std::string_view, Sums> sums;
  for (const Row& row : rows) {
    const std::string_view prefix = name_prefix(row.tensor->name, depth);
    Sums& sum = sums[prefix];
    if (sum.count++ == 0) order.push_back(prefix);
    sum.elements = saturating_add(sum.elements, element_count(row.tensor->shape));
    sum.bytes = saturating_add(sum.bytes, row.tensor->nbytes());
  }
  Table table({"prefix", ">count", ">elements", ">size"});
  for (const std::string_view prefix : order) {
    const Sums& sum = sums[prefix];
    if (json) {
      console.print(JsonObject()
                        .text("prefix", prefix)
                        .number("count", sum.count)
                        .number("elements", sum.elements)
                        .number("nbytes", sum.bytes)
                        .line());
    }
    table.add({std::string(prefix), with_commas(sum.count), with_commas(sum.elements),
               human_bytes(sum.bytes)});
  }
  table.fit({});
  if (!json) table.print(console);
}

void print_totals(const std::vector<Row>& rows, Console& console) {
  std::int64_t elements = 0;
  std::int64_t bytes = 0;
  std::int64_t stored = 0;
  std::int64_t shared = 0;
  std::int64_t parameters = 0;
  bool is_quantized = false;
  bool stored_is_known = true;
  StatsTotals findings;
  for (const auto& [tensor, statistics, quantized] : rows) {
    if (statistics != nullptr) findings.add(*statistics);
    is_quantized = is_quantized || (quantized.shape && tensor->dtype.block() == 1);
    if (quantized.role.kind != QuantizedRole::Kind::kCompanion)
      parameters =
          saturating_add(parameters, element_count(quantized.shape.value_or(tensor->shape)));
    elements = saturating_add(elements, element_count(tensor->shape));
    bytes = saturating_add(bytes, tensor->nbytes());
    const Origin& origin = tensor->origin();
    stored = saturating_add(stored, origin.stored_bytes.value_or(tensor->nbytes()));
    if (origin.alias_of) shared = saturating_add(shared, tensor->nbytes());
    stored_is_known = stored_is_known && (origin.stored_bytes || origin.codec.empty());
  }
  console.print(fmt::format(
      "{}, {}, {}{}{}{}\n", counted(std::ssize(rows), "tensor"),
      is_quantized ? counted(parameters, "parameter") : counted(elements, "element"),
      human_bytes(bytes), shared > 0 ? ", of which " + human_bytes(shared) + " is shared" : "",
      stored_is_known && stored != bytes ? ", stored as " + stored_as(stored, bytes) : "",
      findings.describe()));
}

// A tokenizer's vocabulary would be one line of megabytes.
std::string shown_value(const MetadataEntry& entry) {
  constexpr size_t kLongestList = 200;
  if (!entry.is_json || entry.value.size() <= kLongestList) return entry.value;
  return fmt::format("{} ... ({}; --json shows all)",
                     first_bytes(entry.value, std::min<size_t>(entry.value.rfind(',', 60), 60)),
                     human_bytes(std::ssize(entry.value)));
}

void print_metadata(const ModelBatch& parts, bool show_files, bool json, Console& console) {
  Table table(show_files ? std::vector<std::string>{"file", "key", "value"}
                         : std::vector<std::string>{"key", "value"});
  for (const ModelPart& part : parts) {
    JsonObject object;
    for (const MetadataEntry& entry : part.bundle.metadata) {
      if (json) {
        object.json(entry.key, entry.is_json ? entry.value : json_string(entry.value));
      } else if (show_files) {
        table.add({part.file->path, entry.key, shown_value(entry)});
      } else {
        table.add({entry.key, shown_value(entry)});
      }
    }
    if (json) {
      console.print(
          JsonObject().text("file", part.file->path).json("metadata", object.str()).line());
    }
  }
  table.fit({});
  if (!json) table.print(console);
}

// A pipe's part is measured before the next is asked for, so nothing is spooled.
void measure(const ModelPart& part, const QuantizationSurvey& survey, bool json, Measured& measured,
             Console& console) {
  const std::vector<Tensor>& tensors = part.bundle.tensors;
  const auto report = [&](size_t i, const std::optional<Statistics>& result) {
    json ? console.print(json_line(tensors[i], result, survey.summary_of(tensors[i])))
         : measured.push_back(result);
  };
  const auto give_up = [&](size_t i, const Error& error) {
    console.error(error);
    report(i, {});
  };
  statistics(tensors, {report, give_up}, console.context());
}

int run_inspect(const InspectArgs& args, const Operands& operands, Console& console) {
  const bool json = args.json;
  const bool stats = args.stats;
  ModelReader inputs(
      source_of(args.input, operands),
      {.on_error = console.carrying_on(),
       .headers_only = !stats,
       .values = stats,
       .surveys_quantization = !args.metadata && !args.input.dequantize && args.input.slice.empty(),
       .notes_codes = stats},
      console.context());
  ModelBatch parts;
  Measured measured;
  inputs.for_each_batch([&](ModelBatch& batch) {
    for (ModelPart& part : batch) {
      if (stats) measure(part, inputs.survey(), json, measured, console);
      // So that a pipe's unread tensors are passed over, and not kept.
      for (Tensor& tensor : part.bundle.tensors) tensor.payload.reset();
      parts.push_back(std::move(part));
    }
  });
  if (parts.empty()) return kTrouble;
  const bool show_files = inputs.file_count() > 1;
  if (args.metadata) {
    print_metadata(parts, show_files, json, console);
  } else if (!json || args.depth) {
    const std::vector<Row> rows = in_table_order(parts, measured, inputs.survey());
    // The files of several inputs must be told apart; the shards of one need not.
    const bool folds =
        Console::window() && !args.no_fold && !stats && parts[0].operand == parts.back().operand;
    if (args.depth) {
      print_by_prefix(rows, *args.depth, json, console);
    } else if (!folds || !print_folded(rows, console)) {
      print_table(rows, show_files, stats, console);
    }
    if (!json) print_totals(rows, console);
  } else if (!stats) {
    for (const ModelPart& part : parts) {
      for (const Tensor& tensor : part.bundle.tensors)
        console.print(json_line(tensor, {}, inputs.survey().summary_of(tensor)));
    }
  }
  return kDone;
}

}  // namespace

Command inspect_command() {
  const auto args = std::make_shared<InspectArgs>();
  return {"List the tensors from their headers, or with their statistics",
          kInputHelp,
          {{"Report",
            {json_option(args->json),
             flag("--stats", "Read the values: range, mean, NaN ...", args->stats)
                 .excludes({"--metadata"}),
             flag("--metadata", "Show the metadata instead", args->metadata),
             flag("--no-fold", "List every layer, even on a terminal", args->no_fold),
             integer_option("--depth", "N", "Sum by the first N parts of the names", args->depth, 1)
                 .excludes({"--stats", "--metadata"})}},
           input_options(args->input)},
          {"tensorctl inspect model.safetensors", "tensorctl inspect model.safetensors --stats",
           "tensorctl inspect model.safetensors -t '*.weight' --json",
           "tensorctl inspect model.safetensors --depth 1",
           "tensorctl inspect image.raw --in-dtype u8 --in-shape -1,4,3"},
          runner(args, run_inspect)};
}

}  // namespace tensorctl::cmd
