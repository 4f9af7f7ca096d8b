// One output of write_model().
#pragma once

#include "tensorctl/model_output.h"

namespace tensorctl {

// Runs ModelTransform::apply, and calls require_effect at once unless a pipe may bring more.
void apply_transform(const ModelTransform& transform, ModelBatch& batch);

// One file, stream or model folder, which the parts of one or more inputs go to.
class Destination {
 public:
  // `output.folder` is not used.
  Destination(ModelOutput output, const Context& context);

  const std::string& path() const { return output_.path; }
  Writer& writer() { return writer_; }

  void add(Bundle bundle) { waiting_.push_back(std::move(bundle)); }

  // Merges what has been added, and throws if the format cannot hold it.
  void prepare();
  // From prepare() until write().
  std::span<const Tensor> tensors() const { return waiting_.at(0).tensors; }

  // A part without tensors is held back, so that it does not begin an output that cannot grow.
  void write(bool even_if_empty);

  void commit();

 private:
  void show_plan(const std::vector<Tensor>& tensors) const;
  void show_file(const std::string& path, const std::vector<Tensor>& tensors) const;

  ModelOutput output_;
  Writer writer_;
  std::vector<Bundle> waiting_;  // after prepare(), at most one
  bool begun_ = false;
};

// If `path` replaces the part's own file: says what that file will no longer have.
void note_losses(const ModelPart& part, const std::string& path, const Context& context);

// One line of a dry run's plan; nothing in a real run.
void plan_line(const ModelOutput& output, const std::string& line);

}  // namespace tensorctl
