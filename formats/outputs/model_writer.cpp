#include "outputs/model_writer.h"

#include <algorithm>

#include "core/checked.h"
#include "core/path_text.h"
#include "core/strings.h"
#include "os/shared_folder.h"
#include "outputs/index_writer.h"
#include "outputs/model_notes.h"
#include "outputs/share_checks.h"
#include "safetensors/safetensors.h"
#include "store/store.h"

namespace tensorctl {
namespace {

void set_framework(std::vector<MetadataEntry>& metadata, const std::string& framework,
                   const Context& context) {
  const MetadataEntry wanted{"format", framework};
  const auto found = std::find_if(metadata.begin(), metadata.end(),
                                  [&](const MetadataEntry& e) { return e.key == wanted.key; });
  if (found == metadata.end()) {
    metadata.insert(metadata.begin(), wanted);
  } else if (found->value != framework) {
    note(context,
         "the metadata's format, {}, becomes {}; `ModelConversion::metadata=format=...` overrides "
         "that",
         quote(found->value), quote(framework));
    *found = wanted;
  }
}

void copy_file(const std::string& path, Sink& sink, const Context& context) {
  with_error_context(path, {}, [&] {
    const std::unique_ptr<Source> source = open_source(path)->seekable_rest();
    write_payload(context, source->take(source->size().value(), ""), sink);
  });
}

int64_t bytes_of_shard(const Shard& shard) {
  int64_t bytes = 0;
  for (const Tensor& tensor : shard.tensors) bytes = checked_add(bytes, tensor.nbytes());
  return bytes;
}

// Small files come first, so that one that cannot be read does not fail hours of work. The index
// comes last, as a sign that the rest is there.
template <typename Folder>
void fill(Folder& folder, ModelFolderPlan plan, const std::string& index,
          const std::vector<MetadataEntry>& metadata, const WriteOptions& options,
          const Context& context) {
  for (const CopiedFile& copy : plan.copies) {
    folder.add(copy.name, [&](Sink& sink) {
      copy.content ? sink.write(*copy.content) : copy_file(copy.from, sink, context);
    });
  }
  int64_t total = 0;
  for (const Shard& shard : plan.shards) total = checked_add(total, bytes_of_shard(shard));
  int64_t before = 0;
  for (Shard& shard : plan.shards) {
    const int64_t size = bytes_of_shard(shard);
    Context overall = context;
    if (context.on_progress) {
      overall.on_progress = [&](int64_t done, int64_t of) {
        // Another total is that of a pass within this one.
        of == size ? context.on_progress(before + done, total) : context.on_progress(done, of);
      };
    }
    const Bundle bundle{std::move(shard.tensors), metadata};
    folder.add(shard.name, [&](Sink& sink) {
      kSafetensorsFormat.write(bundle, {sink, options, overall});
    });
    before += size;
  }
  if (!plan.index.empty()) folder.add(plan.index, [&](Sink& sink) { sink.write(index); });
}

}  // namespace

ModelWriter::ModelWriter(const std::string& path, const WriteOptions& options,
                         const Context& context)
    : path_(path_in(path, "")), options_(options), context_(context) {
  if (path.empty() || path == "-") fail(ErrorKind::kUsage, "a model folder needs a path");
  if (!options.format.empty() && &format_named(options.format) != &kSafetensorsFormat) {
    fail(ErrorKind::kUsage,
         "a model folder holds safetensors, not {}; name a file, or use `ModelOutput::folder`",
         options.format);
  }
  if (!options.model_folder->share) whole_.emplace(path_);
}

void ModelWriter::write(Bundle bundle) {
  const ModelFolderOptions& model = *options_.model_folder;
  // What concerns the whole folder is said once, by the first part.
  const Context speaker = !model.share || model.share->number == 1 ? context_ : Context{};
  set_framework(bundle.metadata, model.framework, speaker);
  ModelFolderPlan plan = plan_model_folder(std::move(bundle.tensors), model, speaker);
  note_surprises(plan, model, speaker);
  const auto at_top = [](const Shard& shard) { return folder_of(shard.name).empty(); };
  const std::string index =
      plan.index.empty() ? ""
                         : index_text(std::span(plan.shards.begin(),
                                                std::ranges::find_if_not(plan.shards, at_top)));
  if (whole_) {
    if (!options_.dry_run)
      fill(*whole_, std::move(plan), index, bundle.metadata, options_, context_);
    return;
  }

  check_shared_folder(path_, plan, model, options_.force);
  const int64_t shards = std::ssize(plan.shards);
  plan = share_of(std::move(plan), *model.share);
  if (plan.shards.empty()) {
    return note(context_, "part {} has nothing to write, for the model has only {}",
                model.share->number, counted(shards, "shard"));
  }
  if (options_.dry_run) return;
  const SharedFolder folder(path_, model.share->number, options_.force);
  fill(folder, std::move(plan), index, bundle.metadata, options_, context_);
}

void ModelWriter::commit() {
  if (whole_ && !options_.dry_run) whole_->publish();
}

}  // namespace tensorctl
