#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "commands/registry.h"
#include "inputs.h"
#include "report/report.h"
#include "tensorctl/measure.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

class Checker {
 public:
  Checker(const Arguments& arguments, Console& console)
      : arguments_(arguments), console_(console), json_(arguments.has("--json")) {}

  // What stops an input from opening is a fault in it, unless the user is to blame.
  void on_open_error(const Error& error) {
    const std::vector<std::string>& named = arguments_.operands;
    const bool cannot_open = error.kind() == ErrorKind::kIo &&
                             std::find(named.begin(), named.end(), error.file()) != named.end() &&
                             error.file() != "-" && access(error.file().c_str(), R_OK) != 0;
    if (!cannot_open && error.kind() != ErrorKind::kUsage) return report(error, "file");
    console_.error(error.what());
    troubled_ = true;
  }

  void check(const Part& part) {
    const std::vector<Tensor>& tensors = part.bundle.tensors;
    if (!part.file->promised.empty()) find_repeats(part);
    const auto on_result = [&](size_t i, const Soundness& result) {
      report_values(tensors[i], result);
    };
    const auto on_error = [&](size_t, const Error& error) { report(error, "data"); };
    check_values(tensors, {on_result, on_error}, console_.context());
    tensors_ += std::ssize(tensors);
    for (const Tensor& tensor : tensors) bytes_ = saturating_add(bytes_, tensor.nbytes());
  }

  int conclude(size_t files) {
    if (undecoded_ > 0 && !arguments_.has("--allow-nonfinite")) {
      console_.note("the values of " + counted(undecoded_, "tensor") +
                    " were not checked, because their dtype cannot be decoded");
    }
    if (!json_ && (faults_ > 0 || !troubled_)) {
      console_.print(fmt::format("{}: read {} ({}) from {}\n",
                                 faults_ == 0 ? "ok" : counted(faults_, "fault"),
                                 counted(tensors_, "tensor"), human_bytes(bytes_),
                                 counted(static_cast<std::int64_t>(files), "file")));
    }
    return faults_ > 0 ? kAnswerIsNo : kDone;
  }

 private:
  // Whichever copy a loader takes, the other was meant to be something else.
  void find_repeats(const Part& shard) {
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
    if (result.nan.count + result.inf.count == 0 || arguments_.has("--allow-nonfinite")) return;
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

  void report(const Error& error, std::string_view kind, const JsonObject& details = {}) {
    // A pipe that ends early fails each tensor after that point in the same words.
    if (std::exchange(last_, error.what()) == error.what()) return;
    ++faults_;
    if (!json_) return console_.print(last_ + "\n");
    JsonObject object;
    object.text("file", error.file());
    error.tensor() ? object.text("name", *error.tensor()) : object.json("name", "null");
    console_.print(object.text("fault", kind).text("message", error.cause()).add(details).line());
  }

  const Arguments& arguments_;
  Console& console_;
  bool json_;
  bool troubled_ = false;
  std::string last_;
  std::map<std::pair<size_t, std::string>, const InputFile*> homes_;  // by operand and name
  std::int64_t faults_ = 0;
  std::int64_t tensors_ = 0;
  std::int64_t bytes_ = 0;
  std::int64_t undecoded_ = 0;
};

int run_check(const Arguments& arguments, Console& console) {
  Checker checker(arguments, console);
  Inputs inputs(
      arguments, console,
      {.carry_on = true, .values = true, .audits = true, .on_error = [&](const Error& error) {
         checker.on_open_error(error);
       }});
  inputs.for_each_batch([&](Batch& batch) {
    for (const Part& part : batch) checker.check(part);
  });
  return checker.conclude(inputs.count());
}

}  // namespace

Command check_command() {
  return {"check",
          "Read everything, and report every fault",
          kInputHelp,
          {{"Report", {{"--allow-nonfinite", "", "NaN and infinity are no faults"}, json_option()}},
           input_options()},
          {"tensorctl check model.safetensors && echo deploy",
           "tensorctl check x.npy model.safetensors --allow-nonfinite"},
          run_check};
}

}  // namespace tensorctl::cmd
