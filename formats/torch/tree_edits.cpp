#include "torch/tree_edits.h"

#include <unordered_set>

#include "core/fail.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

const CheckpointTree& tree_of(const Bundle& bundle) {
  if (bundle.tree && bundle.tree->obstacle.empty()) return *bundle.tree;
  fail(ErrorKind::kUnsupported,
       "`WriteOptions::keeps_nesting` cannot keep this input, for {}; leave it out to write the "
       "tensors flat",
       bundle.tree ? bundle.tree->obstacle : "it is not one file from torch.save");
}

[[noreturn]] void fail_parted(const Tensor& tensor, const std::string& other) {
  throw error_with(
      ErrorKind::kUsage,
      say("it is one object with {} in the checkpoint, so `WriteOptions::keeps_nesting` must treat "
          "them alike; select, keep or cast both",
          quote(other)),
      tensor.origin().file, tensor.name);
}

void place_tensors(const Bundle& bundle, const CheckpointTree& tree, TreeEdits& edits) {
  std::unordered_map<std::string_view, const Tensor*> unplaced;
  for (const Tensor& tensor : bundle.tensors) unplaced[tensor.name] = &tensor;
  std::map<Slot, const std::string*> first_in_slot;
  for (const CheckpointTree::Leaf& leaf : tree.leaves) {
    const Tensor& original = leaf.original;
    const auto kept = unplaced.extract(original.name);
    const auto [first, is_new] = first_in_slot.try_emplace(leaf.slot, &original.name);
    if (is_new && !kept) edits.dropped.insert(leaf.slot);
    if (edits.dropped.contains(leaf.slot) == !kept.empty()) fail_parted(original, *first->second);
    if (!kept || !leaf.view) continue;
    const std::optional<std::string>& alias = original.origin().alias_of;
    const Tensor* earlier =
        edits.tensors
            .try_emplace(*leaf.view,
                         TreeEdits::Replacement{kept.mapped(), alias ? &*alias : &original.name})
            .first->second.tensor;
    if (earlier->dtype != kept.mapped()->dtype) fail_parted(original, earlier->name);
  }
  for (const Tensor& tensor : bundle.tensors) {
    if (!unplaced.contains(tensor.name)) continue;
    throw error_with(ErrorKind::kUsage,
                     say("it has no place in the checkpoint's tree; `WriteOptions::keeps_nesting` "
                         "takes one torch file, and no new names"),
                     tensor.origin().file, tensor.name);
  }
}

// With "0.01" for a learning rate, training would fail only at its next step.
MetadataEntry of_same_kind(const MetadataEntry& original, Value old, MetadataEntry entry) {
  if (old.is(Value::Kind::kString) || old.is(Value::Kind::kNone)) {
    entry.is_json = false;
    return entry;
  }
  int64_t integer = 0;
  double real = 0;
  if (old.is(Value::Kind::kBool) ? entry.value == "true" || entry.value == "false"
      : old.is(Value::Kind::kInteger)
          ? reads_as(entry.value, integer)
          : old.is(Value::Kind::kFloat) && reads_as(entry.value, real)) {
    entry.is_json = true;
    return entry;
  }
  fail(ErrorKind::kUsage,
       "{} is {} in the checkpoint, and cannot become {}; only a string, a number or a bool can be "
       "set there, to one of its own kind",
       quote(entry.key), quote(original.value), quote(entry.value));
}

void place_metadata(const Bundle& bundle, const CheckpointTree& tree, TreeEdits& edits) {
  std::unordered_map<std::string_view, const MetadataEntry*> entries;
  for (const MetadataEntry& entry : bundle.metadata) entries[entry.key] = &entry;
  std::unordered_set<std::string_view> placed;
  for (const auto& [original, slot] : tree.plain_values) {
    const auto found = entries.find(original.key);
    if (found == entries.end()) {
      edits.dropped.insert(slot);
    } else if (placed.insert(original.key).second && found->second->value != original.value) {
      edits.values[slot] = of_same_kind(
          original,
          slot == Slot{} ? tree.pickle->root() : Value(*tree.pickle, slot.first)[slot.second],
          *found->second);
    }
  }
  for (const MetadataEntry& entry : bundle.metadata) {
    if (!placed.contains(entry.key)) edits.unplaced.push_back(entry);
  }
}

}  // namespace

TreeEdits edits_of(const Bundle& bundle) {
  TreeEdits edits;
  place_tensors(bundle, tree_of(bundle), edits);
  place_metadata(bundle, tree_of(bundle), edits);
  return edits;
}

std::vector<Tensor> replacing_tensors(const Bundle& bundle, const Context& context) {
  for (const MetadataEntry& entry : edits_of(bundle).unplaced) {
    note(context,
         "the metadata {} has no place in the checkpoint's tree, so it is kept beside it, where "
         "torch.load does not look",
         quote(entry.key));
  }
  std::unordered_map<std::string_view, const Tensor*> carried;
  for (const CheckpointTree::Leaf& leaf : bundle.tree->leaves) {
    if (!leaf.view) carried[leaf.original.name] = &leaf.original;
  }
  std::vector<Tensor> tensors;
  for (const Tensor& tensor : bundle.tensors) {
    const auto found = carried.find(tensor.name);
    if (found == carried.end()) {
      tensors.push_back(tensor);
    } else if (const Tensor& old = *found->second; tensor.dtype != old.dtype ||
                                                   tensor.shape != old.shape ||
                                                   tensor.device != old.device) {
      note(context,
           "{} is a NumPy array, or part of a sparse, quantized or subclassed tensor, so it stays "
           "{} {} on {}",
           quote(tensor.name), old.dtype.name(), to_string(old.shape), to_string(old.device));
    }
  }
  return tensors;
}

}  // namespace tensorctl
