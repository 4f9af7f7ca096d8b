// One side of a comparison, read some shards at a time.
#pragma once

#include <unordered_set>

#include "tensorctl/model.h"
#include "tensorctl/select.h"

namespace tensorctl {

class ComparedModel {
 public:
  // `text` is PATH or PATH::GLOB.
  ComparedModel(const std::string& text, ReadOptions options,
                const std::optional<DequantizeOptions>& dequantize, Context context);

  bool is_finished() const { return next_ == files_.size(); }

  // Whole shards until there are `wanted` tensors, or all that is left if the files are no shards.
  Bundle read(size_t wanted);

  Quantization quantization;  // among the tensors of the last read()
  std::optional<Dequantizer> dequantizer;

 private:
  Bundle read_files();
  void check_names_are_new(const std::vector<Tensor>& tensors);

  std::string path_;
  std::optional<Selection> glob_;
  ReadOptions options_;
  Context context_;
  std::vector<InputFile> files_;
  size_t files_at_once_ = 0;
  size_t next_ = 0;
  std::unordered_set<size_t> earlier_names_;  // as hashes, which take a third of the memory
};

}  // namespace tensorctl
