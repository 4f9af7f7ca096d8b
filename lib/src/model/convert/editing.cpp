#include "model/convert/editing.h"

#include "core/fail.h"
#include "tensorctl/metadata.h"

namespace tensorctl {

Editing::Editing(const ModelConversion& conversion, TextSink on_plan)
    : on_plan_(std::move(on_plan)) {
  for (const MetadataEntry& entry : conversion.metadata) set_metadata(added_, entry);
  for (const NamedRule& named : conversion.renames) {
    renaming_.add(named.rule);
    rules_.push_back(named.description);
  }
}

void Editing::apply(ModelPart& part, const std::string& output) {
  if (!rules_.empty()) rename(part.bundle.tensors, former_[output]);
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
    if (is_first || find_metadata(part.bundle, entry.key) != nullptr)
      set_metadata(part.bundle, entry);
  }
}

void Editing::write_notes(const Context& context) const {
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (renaming_.matched()[i]) continue;
    note(context, "{} matches no name{}", rules_[i], i > 0 ? ", after the rules before it" : "");
  }
}

}  // namespace tensorctl
