#include "outputs/destination.h"

#include <utility>

#include "core/fail.h"
#include "core/strings.h"
#include "os/heap.h"

namespace tensorctl {

void apply_transform(const ModelTransform& transform, ModelBatch& batch) {
  if (transform.apply) transform.apply(batch);
  if (transform.require_effect && (batch.empty() || !batch.back().is_pipe))
    transform.require_effect();
}

Destination::Destination(ModelOutput output, const Context& context)
    : output_(std::move(output)), writer_(output_.path, output_.write, context) {}

void Destination::prepare() {
  constexpr size_t kManyTensors = 50'000;  // whose lists took about 10 MB in the parts
  Bundle bundle = merge(std::exchange(waiting_, {}));
  if (bundle.tensors.size() >= kManyTensors) return_free_memory();
  for (Tensor& tensor : bundle.tensors) tensor = writer_.arranged(tensor);
  writer_.check(bundle);
  add(std::move(bundle));
}

void Destination::write(bool even_if_empty) {
  if (waiting_.empty()) return;
  const bool adds_nothing = begun_ && waiting_[0].metadata.empty();
  if (waiting_[0].tensors.empty() && (!even_if_empty || adds_nothing)) return;
  if (output_.write.dry_run) show_plan(waiting_[0].tensors);
  writer_.write(std::move(waiting_[0]));
  waiting_.clear();
  begun_ = true;
}

void Destination::commit() {
  write(true);
  writer_.commit();
}

void Destination::show_plan(const std::vector<Tensor>& tensors) const {
  const std::optional<ModelFolderOptions>& model = output_.write.model_folder;
  if (!model) return show_file(path() == "-" ? "standard output" : path(), tensors);
  if (begun_) return;
  const ModelFolderPlan plan =
      share_of(plan_model_folder(tensors, *model), model->share.value_or(Share{}));
  for (const CopiedFile& copy : plan.copies) {
    plan_line(output_, copy.from.empty()
                           ? "write " + path() + copy.name
                           : fmt::format("copy {} to {}{}{}", copy.from, path(), copy.name,
                                         copy.content ? ", edited to fit the weights" : ""));
  }
  for (const Shard& shard : plan.shards) show_file(path() + shard.name, shard.tensors);
  if (!plan.index.empty()) plan_line(output_, "write the index to " + path() + plan.index);
}

void Destination::show_file(const std::string& path, const std::vector<Tensor>& tensors) const {
  plan_line(output_, fmt::format("write {} to {} as {}", counted(std::ssize(tensors), "tensor"),
                                 path, writer_.format()));
  for (const Tensor& tensor : tensors) {
    plan_line(output_,
              fmt::format("{}: {} {}, layout {}, {}", tensor.name, tensor.dtype.name(),
                          to_string(tensor.shape), tensor.shape.empty() ? "-" : tensor.layout.tag(),
                          human_bytes(tensor.nbytes())));
    for (const std::string& step : writer_.plan(tensor)) plan_line(output_, "  " + step);
  }
}

void note_losses(const ModelPart& part, const std::string& path, const Context& context) {
  if ((part.left_out.empty() && !part.is_sliced) || !would_replace(path, part.file->path)) return;
  if (part.is_sliced) note(context, "{} now has only the slices of its tensors", path);
  if (part.left_out.empty()) return;
  note(context,
       "{} no longer has the {} that the selection left out, such as {}; to cast only some "
       "tensors, use `CastRules::keep`",
       path, counted(std::ssize(part.left_out), "tensor"), quote(part.left_out[0]));
}

void plan_line(const ModelOutput& output, const std::string& line) {
  if (output.write.dry_run && output.on_plan) output.on_plan(printable(line) + "\n");
}

}  // namespace tensorctl
