// Reading a model: its files and shards as one input, selected, dequantized and sliced.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensorctl/files.h"
#include "tensorctl/quantization.h"
#include "tensorctl/transform.h"

namespace tensorctl {

struct ModelSource {
  std::vector<std::string> paths;  // files, folders, shard indexes, or "-"
  ReadOptions read;
  // Patterns of names, as for Selection. It is an error if one to include matches nothing.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  Slice slice;
  std::optional<DequantizeOptions> dequantize;
};

// ModelSource::read, with ReadOptions::is_selected following the patterns.
ReadOptions selective_read_options(const ModelSource& source);

// One file, or one part of a pipe, after selection.
struct ModelPart {
  // Lives as long as the reader. It no longer has InputFile::promised.
  const InputFile* file = nullptr;
  std::size_t operand = 0;  // which of ModelSource::paths it came from
  std::string format;
  Bundle bundle;
  bool is_pipe = false;               // more may follow
  Writer* writer = nullptr;           // where it will go; set within write_model()
  std::vector<std::string> left_out;  // the names that selection removed
  bool is_sliced = false;
};
using ModelBatch = std::vector<ModelPart>;

// Moves the parts' bundles into one, as merge() does.
Bundle merge_parts(ModelBatch& parts);

class ModelReader {
 public:
  // What the caller means to do with the tensors.
  struct Policy {
    // Takes the error of a bad input, and the next is read. If empty, the error is thrown.
    std::function<void(const Error& error)> on_error;
    bool slice = true;  // false if the caller applies ModelSource::slice itself
    bool headers_only = false;
    bool values = false;              // a slice may cut through ggml blocks, which it then decodes
    bool audits = false;              // leave nothing unverified or unsaid
    bool finds_quantization = false;  // for quantization()
    bool surveys_quantization = false;  // for survey()
    bool notes_codes = false;           // the caller would show codes as if they were values
    bool notes_layout = false;          // the caller keeps layouts, which a slice would lose
    bool one_batch = false;  // a pipe is read to its end, and set aside, before any visit
  };

  // Finds the files, and opens none yet.
  ModelReader(ModelSource source, Policy policy, Context context = {});
  ModelReader(ModelReader&&) noexcept;
  ModelReader& operator=(ModelReader&&) noexcept;
  ~ModelReader();

  // First all the inputs together. If the last is a pipe, each of its later parts is then a batch.
  // A pipe's tensors that `visit` keeps without reading them are spooled.
  void for_each_batch(const std::function<void(ModelBatch& batch)>& visit);
  // Every part of every input.
  ModelBatch read_all();

  // Gives up a pipe that can have no further part, without reading it to its end.
  void abandon_finished_pipe();

  // Runs a step of the work on an input. If Policy::on_error takes its error, the rest of that
  // input is given up.
  void attempt(const InputFile* file, const std::function<void()>& step);

  const ModelSource& source() const;
  const Context& context() const;
  std::size_t file_count() const;
  std::size_t failures() const;
  // Among all the tensors seen, selected or not.
  const Quantization& quantization() const;
  const QuantizationSurvey& survey() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

// Throws for what one rank holds of a tensor.
void require_not_a_piece(const Tensor& tensor);

struct PathAndGlob {
  std::string path;
  std::optional<std::string> glob;
};

// Reads PATH or PATH::GLOB. A file that has that very name wins.
PathAndGlob split_path_and_glob(const std::string& text);

// Throws if more than one is standard input, as - or as -::GLOB.
void require_one_standard_input(const std::vector<std::string>& paths);

// A second input, such as a mask, named as PATH or as PATH::GLOB.
struct SideInput {
  std::string path;
  bool has_glob = false;
  Bundle bundle;
};

SideInput load_side_input(const std::string& text, const ReadOptions& options = {},
                          const Context& context = {});

}  // namespace tensorctl
