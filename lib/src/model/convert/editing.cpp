#include "model/convert/editing.h"

#include "core/fail.h"
#include "core/strings.h"
#include "tensorctl/metadata.h"

namespace tensorctl {

Editing::Editing(const ModelConversion& conversion, bool picks, TextSink on_plan)
    : picks_(picks), on_plan_(std::move(on_plan)), dropped_(conversion.drop_metadata) {
  for (const MetadataEntry& entry : conversion.metadata) set_metadata(added_, entry);
  added_.metadata_types = conversion.metadata_types;
  for (const NamedRule& named : conversion.renames) {
    renaming_.add(named.rule);
    rules_.push_back(named.description);
  }
}

void Editing::apply(ModelPart& part, const std::string& output) {
  if (!rules_.empty()) rename(part.bundle.tensors, former_[output]);
  drop_metadata(part);
  if (!added_.metadata.empty()) add_metadata(part, output);
}

void Editing::rename(std::vector<Tensor>& tensors, FormerNames& former) {
  renaming_.apply(tensors, former);
  if (!on_plan_) return;
  for (const Tensor& tensor : tensors) {
    const std::string& before = former.at(tensor.name);
    if (before == tensor.name) continue;
    on_plan_(printable(fmt::format("rename {} -> {}", before, tensor.name)) + "\n");
  }
}

void Editing::drop_metadata(ModelPart& part) {
  std::erase_if(part.bundle.metadata, [&](const MetadataEntry& entry) {
    if (!dropped_.match(entry.key)) return false;
    if (on_plan_) on_plan_(printable("drop " + entry.key) + "\n");
    return true;
  });
  // Where a whole file is flattened, the writer's note tells of its values.
  const bool may_surprise = (picks_ && !part.bundle.flattened_files.empty()) || part.file->join;
  if (!may_surprise || !format_summary(part.writer->format()).keeps_metadata) return;
  for (const MetadataEntry& entry : part.bundle.metadata) passengers_.push_back(quote(entry.key));
}

void Editing::add_metadata(ModelPart& part, const std::string& output) {
  if (!format_summary(part.writer->format()).keeps_metadata) {
    throw error_with(ErrorKind::kUnsupported,
                     say("{} has no metadata; leave out `ModelConversion::metadata`, or write "
                         ".safetensors or .tensor",
                         part.writer->format()),
                     output == "-" ? "standard output" : output);
  }
  if (on_plan_ && seen_.empty()) {
    for (const MetadataEntry& entry : added_.metadata) {
      on_plan_(printable(fmt::format("set {} = {}", entry.key, entry.value)) + "\n");
    }
  }
  // A pipe's later parts need not repeat the entries, but must not contradict them.
  const bool is_first = seen_.insert(part.file).second;
  for (const MetadataEntry& entry : added_.metadata) {
    if (!is_first && find_metadata(part.bundle, entry.key) == nullptr) continue;
    if (entry.is_json) {
      set_metadata(part.bundle, entry);
      continue;
    }
    if (const auto type = added_.metadata_types.find(entry.key);
        type != added_.metadata_types.end())
      part.bundle.metadata_types[entry.key] = type->second;
    with_error_context(part.file->path, {}, [&] { set_metadata_as_declared(part.bundle, entry); });
  }
}

void Editing::write_notes(const Context& context) const {
  if (!passengers_.empty()) {
    note(context,
         "the output also has {} of the checkpoint ({}); `ModelConversion::drop_metadata='*'` "
         "removes them",
         counted(std::ssize(passengers_), "plain value"), first_of(passengers_, 3));
  }
  for (const std::string& pattern : dropped_.unmatched())
    note(context, "`ModelConversion::drop_metadata='{}'` matches no key", pattern);
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (renaming_.matched()[i]) continue;
    note(context, "{} matches no name{}", rules_[i], i > 0 ? ", after the rules before it" : "");
  }
}

}  // namespace tensorctl
