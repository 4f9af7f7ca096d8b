#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <utility>

#include "commands/registry.h"
#include "options/input_options.h"
#include "options/vocabulary.h"
#include "report/report.h"
#include "tensorctl/measure.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

struct CheckArgs {
  bool allow_nonfinite = false;
  bool json = false;
  InputArgs input;
};

class Checker {
 public:
  Checker(const CheckArgs& args, const Operands& named, Console& console)
      : args_(args), named_(named), console_(console) {}

  // What stops an input from opening is a fault in it, unless the user is to blame.
  void on_open_error(const Error& error) {
    const bool cannot_open = error.kind() == ErrorKind::kIo &&
                             std::ranges::find(named_, error.file()) != named_.end() &&
                             error.file() != "-" && access(error.file().c_str(), R_OK) != 0;
    if (!cannot_open && error.kind() != ErrorKind::kUsage) return report(error, "file");
    console_.error(error);
    troubled_ = true;
  }

  void check(const ModelPart& part) {
    const std::vector<Tensor>& tensors = part.bundle.tensors;
    if (!part.file->index.empty()) find_repeats(part);
    const auto on_result = [&](size_t i, const Soundness& result) {
      report_values(tensors[i], result);
    };
    const auto on_error = [&](size_t, const Error& error) { report(error, "data"); };
    check_values(tensors, {on_result, on_error}, console_.context());
    tensors_ += std::ssize(tensors);
    for (const Tensor& tensor : tensors) bytes_ = saturating_add(bytes_, tensor.nbytes());
  }

  int conclude(size_t files) {
    if (undecoded_ > 0 && !args_.allow_nonfinite) {
      console_.note("the values of " + counted(undecoded_, "tensor") +
                    " were not checked, because their dtype cannot be decoded");
    }
    if (!args_.json && (faults_ > 0 || !troubled_)) {
      console_.print(fmt::format("{}: read {} ({}) from {}\n",
                                 faults_ == 0 ? "ok" : counted(faults_, "problem"),
                                 counted(tensors_, "tensor"), human_bytes(bytes_),
                                 counted(static_cast<std::int64_t>(files), "file")));
    }
    return faults_ > 0 ? kAnswerIsNo : kDone;
  }

 private:
  // Whichever copy a loader takes, the other was meant to be something else.
  void find_repeats(const ModelPart& shard) {
    for (const Tensor& tensor : shard.bundle.tensors) {
      const auto [first, is_new] = homes_.try_emplace({shard.operand, tensor.name}, shard.file);
      if (is_new) continue;
      report(Error(ErrorKind::kBadInput,
                   fmt::format("it is also in the shard {}; download the model again",
                               first->second->path),
                   shard.file->path, tensor.name),
             "file");
    }
  }

  void report_values(const Tensor& tensor, const Soundness& result) {
    undecoded_ += result.has_values ? 0 : 1;
    if (result.nan.count + result.inf.count == 0 || args_.allow_nonfinite) return;
    if (result.nan.count == 0 && is_bookkeeping(tensor)) {
      return console_.note(printable(fmt::format(
          "{}: '{}' is infinite, which is usual for a trainer's record of its best score",
          tensor.origin().file, tensor.name)));
    }
    std::string text;
    JsonObject details;
    const auto describe = [&](const std::string& key, std::string_view noun,
                              const Soundness::Found& found) {
      const std::string index = found.count > 0 ? to_string(found.first_index) : "null";
      details.number(key, found.count).json("first_" + key, index);
      if (found.count == 0) return;
      text += fmt::format("{}{} {} ({}at {})", text.empty() ? "" : " and ", found.count, noun,
                          found.count > 1 ? "the first " : "", index);
    };
    describe("nan", "NaN", result.nan);
    describe("inf", "inf", result.inf);
    report(Error(ErrorKind::kBadInput, text + "; if that is meant, pass --allow-nonfinite",
                 tensor.origin().file, tensor.name),
           "nonfinite", details);
  }

  void report(const Error& fault, std::string_view kind, const JsonObject& details = {}) {
    const Error error = in_flags(fault);
    // A pipe that ends early fails each tensor after that point in the same words.
    if (std::exchange(last_, error.what()) == error.what()) return;
    ++faults_;
    if (!args_.json) return console_.print(last_ + "\n");
    JsonObject object;
    object.text("file", error.file());
    error.tensor() ? object.text("name", *error.tensor()) : object.json("name", "null");
    console_.print(object.text("fault", kind).text("message", error.cause()).add(details).line());
  }

  const CheckArgs& args_;
  const Operands& named_;
  Console& console_;
  bool troubled_ = false;
  std::string last_;
  std::map<std::pair<size_t, std::string>, const InputFile*> homes_;  // by operand and name
  std::int64_t faults_ = 0;
  std::int64_t tensors_ = 0;
  std::int64_t bytes_ = 0;
  std::int64_t undecoded_ = 0;
};

int run_check(const CheckArgs& args, const Operands& operands, Console& console) {
  Checker checker(args, operands, console);
  const auto on_error = [&](const Error& error) { checker.on_open_error(error); };
  ModelReader inputs(source_of(args.input, operands),
                     {.on_error = on_error, .values = true, .audits = true}, console.context());
  inputs.for_each_batch([&](ModelBatch& batch) {
    for (const ModelPart& part : batch) checker.check(part);
  });
  return checker.conclude(inputs.file_count());
}

}  // namespace

Command check_command() {
  const auto args = std::make_shared<CheckArgs>();
  return {"Find corruption, missing shards, NaN and infinity",
          kInputHelp,
          {{"Report",
            {flag("--allow-nonfinite", "Accept NaN and infinity", args->allow_nonfinite),
             json_option(args->json)}},
           input_options(args->input)},
          {"tensorctl check model.safetensors && echo deploy",
           "tensorctl check x.npy model.safetensors --allow-nonfinite"},
          runner(args, run_check)};
}

}  // namespace tensorctl::cmd
