#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "commands/registry.h"
#include "options/input_options.h"
#include "report/report.h"
#include "tensorctl/measure.h"
#include "tensorctl/pairing.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

enum class DiffOrder { kName, kFile, kSnr };

struct DiffArgs {
  Tolerance tolerance;
  PairingOptions pairing;
  DiffOrder order = DiffOrder::kName;
  bool explains = false;
  bool all = false;
  bool json = false;
  InputArgs input;
};

// The first four are those of Difference::Verdict.
enum class Status { kEqual, kClose, kDiffers, kShape, kOnlyA, kOnlyB };
constexpr std::array<std::string_view, 6> kStatusNames = {"equal", "close",  "differs",
                                                          "shape", "only_a", "only_b"};

struct DiffRow {
  const TensorPair* pair;
  Status status;
  Difference difference;
  std::optional<Explanation> explanation;

  std::string_view status_name() const { return kStatusNames.at(static_cast<size_t>(status)); }
  bool was_compared() const { return status <= Status::kDiffers; }
  bool fails() const { return status >= Status::kDiffers; }
};

Option tolerance_option(const std::string& key, std::string help, double& target) {
  return parsed_option(key, "NUMBER", std::move(help), target, [key](const std::string& text) {
    const double value = parse_number<double>(text).value_or(-1);
    if (std::isfinite(value) && value >= 0) return value;
    fail_usage(
        fmt::format("{} takes a number that is not negative, such as 1e-3, not '{}'", key, text));
  });
}

Option threshold_option(const std::string& key, std::string help, std::optional<double>& target,
                        double highest) {
  return parsed_option(
             key, "NUMBER", std::move(help), target,
             [=](const std::string& text) {
               const std::optional<double> value = parse_number<double>(text);
               if (value && std::abs(*value) <= highest) return *value;
               fail_usage(fmt::format("{} takes a number up to {}, not '{}'", key, highest, text));
             })
      .excludes({"--atol", "--rtol"});
}

// By SNR, the worst come first, and before them those that fail and have none.
void sort_rows(std::vector<DiffRow>& rows, DiffOrder order) {
  const auto key = [order](const DiffRow& row) {
    constexpr double kEndless = std::numeric_limits<double>::infinity();
    if (order != DiffOrder::kSnr)
      return order == DiffOrder::kFile ? static_cast<double>(row.pair->file_order) : 0;
    if (row.was_compared() && !std::isnan(row.difference.snr_db)) return row.difference.snr_db;
    return row.fails() ? -kEndless : kEndless;
  };
  std::ranges::sort(rows, {}, [&](const DiffRow& row) { return std::pair(key(row), row.pair); });
}

// A pair that cannot be read is reported as an error, and has no row.
std::vector<DiffRow> compare_pairs(const std::vector<TensorPair>& pairs, const Tolerance& tolerance,
                                   Console& console) {
  std::vector<Tensor> actual;
  std::vector<Tensor> expected;
  std::vector<const TensorPair*> compared;
  std::vector<DiffRow> rows;
  for (const TensorPair& pair : pairs) {
    if (!pair.actual || !pair.expected) {
      rows.push_back({&pair, pair.actual ? Status::kOnlyA : Status::kOnlyB});
      continue;
    }
    actual.push_back(*pair.actual);
    expected.push_back(*pair.expected);
    compared.push_back(&pair);
  }
  const auto on_result = [&](size_t i, const Difference& difference) {
    rows.push_back({compared[i], static_cast<Status>(difference.verdict), difference});
  };
  const auto on_error = [&](size_t, const Error& error) { console.error(error); };
  compare(actual, expected, tolerance, {on_result, on_error}, console.context());

  return rows;
}

std::string json_line(const DiffRow& row, bool explains) {
  JsonObject object;
  object.text("name", row.pair->name()).text("status", row.status_name());
  for (const auto& [side, tensor] :
       {std::pair("a", &row.pair->actual), {"b", &row.pair->expected}}) {
    object
        .json(fmt::format("dtype_{}", side),
              *tensor ? json_string((*tensor)->dtype.name()) : "null")
        .json(fmt::format("shape_{}", side), *tensor ? to_string((*tensor)->shape) : "null");
  }
  const Difference& found = row.difference;
  object.json("mismatches", row.was_compared() ? std::to_string(found.mismatches) : "null")
      .json("first_index", found.mismatches > 0 ? to_string(found.first_index) : "null");
  const auto add = [&](std::string_view key, double value, bool has_one) {
    has_one ? object.real(key, value) : object.json(key, "null");
  };
  add("max_abs", found.max_abs, row.was_compared());
  add("rmse", found.rmse, row.was_compared());
  add("cosine", found.cosine, row.was_compared() && !found.has_unmatched_nonfinite);
  add("snr_db", found.snr_db, row.was_compared() && !std::isnan(found.snr_db));
  add("max_rel", found.max_rel, row.was_compared());
  add("max_ulp", found.max_ulp, row.was_compared() && !std::isnan(found.max_ulp));
  if (const std::optional<Explanation>& why = row.explanation; explains) {
    object.json(
        "explanation",
        why ? JsonObject().text("cause", to_string(why->cause)).text("detail", why->detail).str()
            : "null");
  }
  return object.line();
}

std::string dtypes_of(const TensorPair& pair) {
  const std::string a = pair.actual ? pair.actual->dtype.name() : "-";
  const std::string b = pair.expected ? pair.expected->dtype.name() : "-";
  return a == b ? a : a + " / " + b;
}

void print_table(const std::vector<DiffRow>& rows, const DiffRow* first, bool all,
                 Console& console) {
  Table table({"name", "status", "dtype", ">mismatches", "first_index", ">max_abs", ">rmse",
               ">cosine", ">snr_db", ""});
  bool any = false;
  for (const DiffRow& row : rows) {
    if (row.status == Status::kEqual && !all) continue;
    const Difference& found = row.difference;
    std::vector<std::string> cells = {row.pair->name(), std::string(row.status_name()),
                                      dtypes_of(*row.pair)};
    if (row.was_compared()) {
      cells.insert(cells.end(),
                   {std::to_string(found.mismatches),
                    found.mismatches > 0 ? to_string(found.first_index) : "-",
                    rounded(found.max_abs), rounded(found.rmse),
                    std::isnan(found.cosine) ? "-" : fmt::format("{:.6f}", found.cosine),
                    std::isnan(found.snr_db) ? "-" : fmt::format("{:.1f}", found.snr_db)});
    } else {
      cells.insert(cells.end(), 6, "-");
    }
    cells.emplace_back(&row == first ? "<- first" : "");
    table.add(cells, &row == first ? Table::Tone::kAlarm : Table::Tone::kPlain);
    any = true;
  }
  table.fit({"dtype", "first_index", "rmse", "mismatches"});
  if (any) table.print(console);
}

std::string first_fault(const DiffRow& row, const std::vector<std::string>& paths) {
  const Difference& found = row.difference;
  if (row.status >= Status::kOnlyA)
    return "is only in " + paths[row.status == Status::kOnlyA ? 0 : 1];
  if (row.status == Status::kShape) {
    return fmt::format("has the shape {}, expected {}", to_string(row.pair->actual.value().shape),
                       to_string(row.pair->expected.value().shape));
  }
  if (found.first_actual.empty()) return "has other bytes at " + to_string(found.first_index);
  return fmt::format("at {} is {}, expected {}", to_string(found.first_index), found.first_actual,
                     found.first_expected);
}

void print_explanations(const std::vector<DiffRow>& rows, Console& console) {
  Table table({"name", "cause", "how it differs"});
  bool any = false;
  for (const DiffRow& row : rows) {
    if (!row.explanation) continue;
    table.add({row.pair->name(), std::string(to_string(row.explanation->cause)),
               row.explanation->detail});
    any = true;
  }
  table.fit({});
  any ? table.print(console)
      : console.print("no one layout, reversal, byte order, dtype or scale explains it\n");
}

void print_summary(const std::vector<DiffRow>& rows, size_t pairs, Console& console) {
  std::array<std::int64_t, kStatusNames.size()> counts{};
  for (const DiffRow& row : rows) ++counts.at(static_cast<size_t>(row.status));
  std::string line = counted(static_cast<std::int64_t>(pairs), "tensor");
  auto add_count = [&, separator = ':'](std::int64_t count, std::string_view what) mutable {
    if (count > 0) line += fmt::format("{} {} {}", std::exchange(separator, ','), count, what);
  };
  constexpr std::array<std::string_view, 6> kWords = {
      "equal", "close", "different", "of another shape", "only in the first", "only in the second"};
  for (size_t i = 0; i < counts.size(); ++i) add_count(counts.at(i), kWords.at(i));
  add_count(static_cast<std::int64_t>(pairs - rows.size()), "unreadable");
  console.print(line + "\n");
}

int run_diff(const DiffArgs& args, const Operands& operands, Console& console) {
  const std::vector<TensorPair> pairs =
      load_pairs_with(source_with(args.input, operands), args.pairing, console.context());
  std::vector<DiffRow> rows = compare_pairs(pairs, args.tolerance, console);
  sort_rows(rows, args.order);
  for (DiffRow& row : rows) {
    if (!args.explains || (row.status != Status::kDiffers && row.status != Status::kShape))
      continue;
    row.explanation =
        explain(*row.pair->actual, *row.pair->expected, args.tolerance, console.context());
  }
  const auto found =
      std::find_if(rows.begin(), rows.end(), [](const DiffRow& r) { return r.fails(); });
  const DiffRow* first = found != rows.end() ? &*found : nullptr;
  if (args.json) {
    for (const DiffRow& row : rows) console.print(json_line(row, args.explains));
  } else {
    print_table(rows, first, args.all, console);
    if (first != nullptr) {
      console.print(printable(fmt::format("first: {} {}", first->pair->name(),
                                          first_fault(*first, operands))) +
                    "\n");
      if (args.explains) print_explanations(rows, console);
    }
    print_summary(rows, pairs.size(), console);
  }
  return first != nullptr ? kAnswerIsNo : kDone;
}

}  // namespace

Command diff_command() {
  const auto args = std::make_shared<DiffArgs>();
  return {
      "Compare values across formats, dtypes and layouts",
      "ACTUAL and EXPECTED, each a file, a folder, PATH::GLOB or -",
      {{"Comparison",
        {tolerance_option("--atol", "Pass where |a-b| <= atol + rtol*|b| (default: 0)",
                          args->tolerance.atol),
         tolerance_option("--rtol", "The relative part of that (default: 0)", args->tolerance.rtol),
         threshold_option("--min-cosine", "Or pass whole tensors by their cosine",
                          args->tolerance.min_cosine, 1),
         threshold_option("--min-snr", "Or by their signal-to-noise ratio, in dB",
                          args->tolerance.min_snr_db, 1000),
         parsed_option("--from", "LAYOUT", "How ACTUAL lies, for the shape of EXPECTED",
                       args->pairing.from,
                       [](const std::string& name) { return LayoutName(name); }),
         flag("--explain", "Look for a layout, dtype or scale as the cause", args->explains),
         choice_option<DiffOrder>("--sort", "ORDER",
                                  "name (default), file (EXPECTED's order) or snr", args->order,
                                  {"name", "file", "snr"}),
         flag("--all", "Also list the tensors that are equal", args->all),
         json_option(args->json)}},
       input_options(args->input, false)},
      {"tensorctl repack x.npy --to nChw8c | tensorctl diff - x.npy",
       "tensorctl repack x.npy --to nhwc --format raw | tensorctl diff - x.npy --from nhwc",
       "tensorctl convert model.safetensors --dtype bf16 | tensorctl diff - model.safetensors "
       "--rtol 4e-3"},
      runner(args, run_diff)};
}

}  // namespace tensorctl::cmd
