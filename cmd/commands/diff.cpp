#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <limits>
#include <set>
#include <tuple>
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

// What a row tells of a tensor. Rows share these, as a model has many tensors and few shapes.
struct Outline {
  std::string dtype;
  Shape shape;

  friend bool operator<(const Outline& a, const Outline& b) {
    return std::tie(a.dtype, a.shape) < std::tie(b.dtype, b.shape);
  }
};

struct DiffRow {
  std::string name;
  const Outline* actual;  // one of the two may be null
  const Outline* expected;
  size_t file_order;
  Status status;
  Difference difference;
  std::unique_ptr<Explanation> explanation;

  std::string_view status_name() const { return kStatusNames.at(static_cast<size_t>(status)); }
  bool was_compared() const { return status <= Status::kDiffers; }
  bool fails() const { return status >= Status::kDiffers; }
};

struct Comparison {
  std::deque<DiffRow> rows;
  std::set<Outline> outlines;
  size_t pairs = 0;  // one that cannot be read is reported as an error, and has no row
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
void sort_rows(std::deque<DiffRow>& rows, DiffOrder order) {
  const auto key = [order](const DiffRow& row) {
    constexpr double kEndless = std::numeric_limits<double>::infinity();
    if (order != DiffOrder::kSnr)
      return order == DiffOrder::kFile ? static_cast<double>(row.file_order) : 0;
    if (row.was_compared() && !std::isnan(row.difference.snr_db)) return row.difference.snr_db;
    return row.fails() ? -kEndless : kEndless;
  };
  std::ranges::sort(rows, [&](const DiffRow& a, const DiffRow& b) {
    return key(a) != key(b) ? key(a) < key(b) : natural_less(a.name, b.name);
  });
}

void compare_pairs(const std::vector<TensorPair>& pairs, const DiffArgs& args, Comparison& found,
                   Console& console) {
  const auto outline = [&](const std::optional<Tensor>& tensor) {
    return tensor ? &*found.outlines.insert({tensor->dtype.name(), tensor->shape}).first : nullptr;
  };
  const auto add_row = [&](const TensorPair& pair, Status status, const Difference& difference) {
    found.rows.push_back({pair.name(), outline(pair.actual), outline(pair.expected),
                          pair.file_order, status, difference});
    return &found.rows.back();
  };
  found.pairs += pairs.size();
  std::vector<Tensor> actual;
  std::vector<Tensor> expected;
  std::vector<const TensorPair*> compared;
  for (const TensorPair& pair : pairs) {
    if (!pair.actual || !pair.expected) {
      add_row(pair, pair.actual ? Status::kOnlyA : Status::kOnlyB, {});
      continue;
    }
    actual.push_back(*pair.actual);
    expected.push_back(*pair.expected);
    compared.push_back(&pair);
  }
  std::vector<std::pair<size_t, DiffRow*>> to_explain;
  const auto on_result = [&](size_t i, const Difference& difference) {
    DiffRow* row = add_row(*compared[i], static_cast<Status>(difference.verdict), difference);
    if (args.explains && row->fails()) to_explain.emplace_back(i, row);
  };
  const auto on_error = [&](size_t, const Error& error) { console.error(error); };
  compare(actual, expected, args.tolerance, {on_result, on_error}, console.context());
  for (const auto& [i, row] : to_explain) {
    if (auto why = explain(actual[i], expected[i], args.tolerance, console.context()))
      row->explanation = std::make_unique<Explanation>(*std::move(why));
  }
}

std::string json_line(const DiffRow& row, bool explains) {
  JsonObject object;
  object.text("name", row.name).text("status", row.status_name());
  for (const auto& [side, tensor] : {std::pair("a", row.actual), {"b", row.expected}}) {
    object
        .json(fmt::format("dtype_{}", side),
              tensor != nullptr ? json_string(tensor->dtype) : "null")
        .json(fmt::format("shape_{}", side), tensor != nullptr ? to_string(tensor->shape) : "null");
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
  if (const std::unique_ptr<Explanation>& why = row.explanation; explains) {
    object.json(
        "explanation",
        why ? JsonObject().text("cause", to_string(why->cause)).text("detail", why->detail).str()
            : "null");
  }
  return object.line();
}

std::string dtypes_of(const DiffRow& row) {
  const std::string a = row.actual != nullptr ? row.actual->dtype : "-";
  const std::string b = row.expected != nullptr ? row.expected->dtype : "-";
  return a == b ? a : a + " / " + b;
}

void print_table(const std::deque<DiffRow>& rows, const DiffRow* first, bool all,
                 Console& console) {
  Table table({"name", "status", "dtype", ">mismatches", "first_index", ">max_abs", ">rmse",
               ">cosine", ">snr_db", ""});
  bool any = false;
  for (const DiffRow& row : rows) {
    if (row.status == Status::kEqual && !all) continue;
    const Difference& found = row.difference;
    std::vector<std::string> cells = {row.name, std::string(row.status_name()), dtypes_of(row)};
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
    return fmt::format("has the shape {}, expected {}", to_string(row.actual->shape),
                       to_string(row.expected->shape));
  }
  if (found.first_actual.empty()) return "has other bytes at " + to_string(found.first_index);
  return fmt::format("at {} is {}, expected {}", to_string(found.first_index), found.first_actual,
                     found.first_expected);
}

void print_explanations(const std::deque<DiffRow>& rows, Console& console) {
  Table table({"name", "cause", "how it differs"});
  bool any = false;
  for (const DiffRow& row : rows) {
    if (!row.explanation) continue;
    table.add({row.name, std::string(to_string(row.explanation->cause)), row.explanation->detail});
    any = true;
  }
  table.fit({});
  if (any) table.print(console);
}

std::string subject_of(const std::vector<const DiffRow*>& rows) {
  return printable(rows[0]->name) +
         (rows.size() > 1 ? fmt::format(" and {} more", rows.size() - 1) : "");
}

void print_rounding(const std::vector<const DiffRow*>& rows, Console& console) {
  double lowest = rows[0]->difference.snr_db;
  for (const DiffRow* row : rows) lowest = std::min(lowest, row->difference.snr_db);
  console.print(fmt::format(
      "{}: only rounding-sized error remains (SNR {}{:.1f} dB)\n  --min-snr {} accepts it\n",
      subject_of(rows), rows.size() > 1 ? "at least " : "", lowest, 5 * std::floor(lowest / 5)));
}

void print_next_steps(const std::vector<const DiffRow*>& rows, bool has_layout, Console& console) {
  console.print(subject_of(rows) +
                ": no single cause (layout, flip, byte order, dtype or scale) explains it\n");
  const Outline& actual = *rows[0]->actual;
  const Shape& shape = rows[0]->expected->shape;
  if (element_count(actual.shape) != element_count(shape))
    return console.print("  the sizes differ: for raw data, check --in-dtype and --in-shape\n");
  console.print(fmt::format("  there may be two causes: {}, and run --explain again\n",
                            shape.size() == 4 && !has_layout ? "add --from nhwc" : "undo one"));
  if (actual.dtype.starts_with("int") || actual.dtype.starts_with("uint")) {
    console.print(
        fmt::format("  for raw data, try the other signedness: --in-dtype {}\n",
                    actual.dtype[0] == 'u' ? actual.dtype.substr(1) : "u" + actual.dtype));
  }
}

void print_unexplained(const std::deque<DiffRow>& rows, bool has_layout, Console& console) {
  std::vector<const DiffRow*> rounded_rows;
  std::vector<const DiffRow*> others;
  for (const DiffRow& row : rows) {
    if (row.fails() && row.status < Status::kOnlyA && !row.explanation)
      (row.was_compared() && is_rounding(row.difference) ? rounded_rows : others).push_back(&row);
  }
  if (!rounded_rows.empty()) print_rounding(rounded_rows, console);
  if (!others.empty()) print_next_steps(others, has_layout, console);
}

void print_summary(const std::deque<DiffRow>& rows, size_t pairs, Console& console) {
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
  Comparison comparison;
  for_each_pair_batch(
      source_with(args.input, operands), args.pairing,
      [&](const std::vector<TensorPair>& pairs) {
        compare_pairs(pairs, args, comparison, console);
      },
      console.context());
  std::deque<DiffRow>& rows = comparison.rows;
  sort_rows(rows, args.order);
  const auto found =
      std::find_if(rows.begin(), rows.end(), [](const DiffRow& r) { return r.fails(); });
  const DiffRow* first = found != rows.end() ? &*found : nullptr;
  if (args.json) {
    for (const DiffRow& row : rows) console.print(json_line(row, args.explains));
  } else {
    print_table(rows, first, args.all, console);
    if (first != nullptr) {
      console.print(
          printable(fmt::format("first: {} {}", first->name, first_fault(*first, operands))) +
          "\n");
      if (args.explains) {
        print_explanations(rows, console);
        print_unexplained(rows, args.pairing.from.has_value(), console);
      }
    }
    print_summary(rows, comparison.pairs, console);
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
         parsed_option("--from", "LAYOUT", "The memory layout of ACTUAL, such as nhwc",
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
