// Writes a Hugging Face model folder, or one part's share of it, for a Writer.
#pragma once

#include "os/pending_folder.h"
#include "tensorctl/files.h"

namespace tensorctl {

class ModelWriter {
 public:
  // `options` has a model_folder. It and the context outlive this object.
  ModelWriter(const std::string& path, const WriteOptions& options, const Context& context);

  // Called once, with tensors that safetensors can hold.
  void write(Bundle bundle);
  void commit();

 private:
  std::string path_;  // ends with a slash
  const WriteOptions& options_;
  const Context& context_;
  std::optional<PendingFolder> whole_;  // unless the folder is shared
};

}  // namespace tensorctl
