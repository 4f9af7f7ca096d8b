// One output, and what a command does to the tensors on their way there.
#pragma once

#include "inputs.h"

namespace tensorctl::cmd {

struct Transform {
  // Changes the tensors of a batch, whose parts know their writers.
  std::function<void(Batch& batch)> apply;
  // Throws if all that was applied was in vain. It waits for a pipe's last part. May be empty.
  std::function<void()> require_effect;
  // Runs last, on the names as they would be stored. Names must differ among all the parts that
  // have the same `output`: a file, or the index of several. May be empty.
  std::function<void(Part& part, const std::string& output)> label;
};

// Runs Transform::apply, and calls require_effect at once unless a pipe may bring more.
void apply(const Transform& transform, Batch& batch);
void require_effect(const Transform& transform);

// One file, stream or model folder, which the parts of one or more inputs go to.
class Destination {
 public:
  Destination(std::string path, WriteOptions options, Console& console);

  const std::string& path() const { return path_; }
  Writer& writer() { return writer_; }

  void add(Bundle bundle) { waiting_.push_back(std::move(bundle)); }

  // Merges what has been added, and throws if the format cannot hold it.
  void prepare();

  // A part without tensors is held back, so that it does not begin an output that cannot grow.
  void write(bool even_if_empty);

  void commit();

 private:
  void print_plan(const std::vector<Tensor>& tensors) const;
  void print_file(const std::string& path, const std::vector<Tensor>& tensors) const;

  std::string path_;
  WriteOptions options_;
  Console& console_;
  Writer writer_;
  std::vector<Bundle> waiting_;  // after prepare(), at most one
  bool begun_ = false;
};

// What a format can hold. It is named as for --format.
const FormatSummary& summary_of(const std::string& format);

// If `path` replaces the part's own file: says what that file will no longer have.
void note_losses(const Part& part, const std::string& path, Console& console);

// The line of a --dry-run for a shard index.
void print_index_plan(const std::string& path, Console& console);

}  // namespace tensorctl::cmd
