#include "destination.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tensorctl/files.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {

void require_effect(const Transform& transform) {
  if (transform.require_effect) transform.require_effect();
}

void apply(const Transform& transform, Batch& batch) {
  transform.apply(batch);
  if (batch.empty() || !batch.back().is_pipe) require_effect(transform);
}

Destination::Destination(std::string path, WriteOptions options, Console& console)
    : path_(std::move(path)),
      options_(std::move(options)),
      console_(console),
      writer_(path_, options_, console.context()) {}

void Destination::prepare() {
  Bundle bundle = merge(std::exchange(waiting_, {}));
  for (Tensor& tensor : bundle.tensors) tensor = writer_.arranged(tensor);
  writer_.check(bundle);
  add(std::move(bundle));
}

void Destination::write(bool even_if_empty) {
  if (waiting_.empty()) return;
  const bool adds_nothing = begun_ && waiting_[0].metadata.empty();
  if (waiting_[0].tensors.empty() && (!even_if_empty || adds_nothing)) return;
  if (options_.dry_run) print_plan(waiting_[0].tensors);
  writer_.write(std::move(waiting_[0]));
  waiting_.clear();
  begun_ = true;
}

void Destination::commit() {
  write(true);
  writer_.commit();
}

void Destination::print_plan(const std::vector<Tensor>& tensors) const {
  const std::optional<ModelFolderOptions>& model = options_.model_folder;
  if (!model) return print_file(path_ == "-" ? "standard output" : path_, tensors);
  if (begun_) return;
  const ModelFolderPlan plan =
      share_of(plan_model_folder(tensors, *model), model->share.value_or(Share{}));
  for (const CopiedFile& copy : plan.copies) {
    console_.print(printable(fmt::format("copy {} to {}{}", copy.from, path_, copy.name)) + "\n");
  }
  for (const Shard& shard : plan.shards) print_file(path_ + shard.name, shard.tensors);
  if (!plan.index.empty()) print_index_plan(path_ + plan.index, console_);
}

void Destination::print_file(const std::string& path, const std::vector<Tensor>& tensors) const {
  console_.print(fmt::format("write {} to {} as {}\n", counted(std::ssize(tensors), "tensor"),
                             printable(path), writer_.format()));
  for (const Tensor& tensor : tensors) {
    std::string plan = printable(fmt::format(
        "{}: {} {}, layout {}, {}", tensor.name, tensor.dtype.name(), to_string(tensor.shape),
        tensor.shape.empty() ? "-" : tensor.layout.tag(), human_bytes(tensor.nbytes())));
    for (const std::string& step : writer_.plan(tensor)) plan += "\n  " + printable(step);
    console_.print(plan + "\n");
  }
}

const FormatSummary& summary_of(const std::string& format) {
  static const std::vector<FormatSummary> formats = list_formats();
  const std::string extension = path_for_format("", format);
  return *std::find_if(formats.begin(), formats.end(),
                       [&](const FormatSummary& one) { return one.extensions[0] == extension; });
}

void note_losses(const Part& part, const std::string& path, Console& console) {
  if ((part.left_out.empty() && !part.is_sliced) || !would_replace(path, part.file->path)) return;
  if (part.is_sliced) console.note(printable(path) + " now has only the slices of its tensors");
  if (part.left_out.empty()) return;
  console.note(
      printable(fmt::format("{} no longer has the {} that the selection left out, such as '{}'; to "
                            "cast only some tensors, use --keep",
                            path, counted(std::ssize(part.left_out), "tensor"), part.left_out[0])));
}

void print_index_plan(const std::string& path, Console& console) {
  console.print(fmt::format("write the index to {}\n", printable(path)));
}

}  // namespace tensorctl::cmd
