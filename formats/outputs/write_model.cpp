#include <deque>

#include "outputs/mirror.h"

namespace tensorctl {
namespace {

void write_merged(ModelReader& reader, const ModelOutput& output, const ModelTransform& transform) {
  Destination destination(output, reader.context());
  reader.for_each_batch([&](ModelBatch& batch) {
    for (ModelPart& part : batch) part.writer = &destination.writer();
    apply_transform(transform, batch);
    for (ModelPart& part : batch) {
      if (transform.label) transform.label(part, output.path);
      note_losses(part, output.path, reader.context());
      destination.add(std::move(part.bundle));
    }
    destination.prepare();
    destination.write(false);
  });
  if (transform.require_effect) transform.require_effect();
  destination.commit();
}

}  // namespace

void write_model(ModelReader& reader, const ModelOutput& output, const ModelTransform& transform) {
  if (!output.folder) return write_merged(reader, output, transform);
  const bool selects = !reader.source().include.empty() || !reader.source().exclude.empty();
  Mirror mirror(*output.folder, output, reader.context());
  reader.for_each_batch([&](ModelBatch& batch) {
    if (selects) mirror.drop_empty_parts(batch);
    mirror.write(batch, transform);
  });
  if (transform.require_effect) transform.require_effect();
  mirror.commit();
}

void write_files(std::vector<std::pair<std::string, Bundle>> files, ModelOutput output,
                 const Context& context) {
  output.write.make_folders = true;
  std::deque<Destination> destinations;
  for (auto& file : files) {
    output.path = file.first;
    destinations.emplace_back(output, context).add(std::move(file.second));
    destinations.back().prepare();
  }
  for (; !destinations.empty(); destinations.pop_front()) destinations.front().commit();
}

}  // namespace tensorctl
