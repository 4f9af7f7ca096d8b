// The inputs of a command: finding and opening them, and selecting and slicing their tensors.
#pragma once

#include <functional>

#include "options/input_options.h"
#include "report/console.h"
#include "tensorctl/select.h"
#include "tensorctl/transform.h"

namespace tensorctl::cmd {

// One file, or one part of a pipe, after selection.
struct Part {
  const InputFile* file = nullptr;
  size_t operand = 0;  // the files of one folder or index share it
  std::string format;
  Bundle bundle;
  bool is_pipe = false;               // more may follow
  Writer* writer = nullptr;           // where it will go, in commands that write tensors
  std::vector<std::string> left_out;  // the names that selection removed
  bool is_sliced = false;
};
using Batch = std::vector<Part>;

class Inputs {
 public:
  struct Policy {
    bool carry_on = false;  // report a bad input and go on to the next, as reports do
    bool slice = true;      // false if the command applies --slice itself
    bool headers_only = false;
    bool values = false;  // --slice may cut through ggml blocks, which it then decodes
    std::optional<Shape> default_shape;
    bool audits = false;  // leave nothing unverified or unsaid, as check does
    // Takes the errors of `carry_on`, in place of the console.
    std::function<void(const Error& error)> on_error;
    bool finds_quantization = false;  // for quantization()
    bool notes_codes = false;         // the command would show codes as if they were values
    bool notes_layout = false;        // the command keeps layouts, but for what --slice does
  };

  Inputs(const Arguments& arguments, Console& console, const Policy& policy);

  // First all the inputs together. If the last is a pipe, each of its later parts is then a batch.
  // A pipe's tensors that `visit` keeps without reading them are spooled.
  void for_each_batch(const std::function<void(Batch& batch)>& visit);

  // Gives up a pipe that can have no further part, without reading it to its end.
  void abandon_finished_pipe();

  // Runs a step of the work on an input. Under Policy::carry_on an error is reported, not thrown,
  // and the rest of that input is given up.
  void attempt(const InputFile* file, const std::function<void()>& step);

  // As they were typed or listed.
  const std::vector<std::string>& paths() const { return paths_; }
  size_t count() const { return files_.size(); }
  size_t failures() const { return failures_; }
  const Slice& slice() const { return slice_; }
  // Among all the tensors seen, selected or not.
  const Quantization& quantization() const { return quantization_; }

 private:
  void find_files();
  Batch next_batch();
  Part select(const InputFile& file, std::string format, Bundle bundle);
  void dequantize(Batch& batch);
  void note_codes(const Batch& batch);
  void note_layout(const std::vector<Tensor>& tensors);
  void check_selection();

  Console& console_;
  Policy policy_;
  std::vector<InputFile> files_;
  std::vector<size_t> operands_;  // for each file
  ReadOptions options_;
  Selection selection_;
  Slice slice_;
  std::vector<std::string> paths_;
  Quantization quantization_;
  std::optional<Dequantizer> dequantizer_;
  std::optional<Input> pipe_;  // the rest of the last file
  bool opened_ = false;
  bool checked_ = false;
  size_t failures_ = 0;
  size_t seen_ = 0;
  size_t selected_ = 0;
};

// Every part of every input.
Batch read_all(Inputs& inputs);

}  // namespace tensorctl::cmd
