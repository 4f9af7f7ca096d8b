// Writes a pickle's values out again, with new tensors and without what was dropped. A call is
// written as a call, and never made.
#include <charconv>

#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"
#include "torch/pickler.h"
#include "torch/tree_edits.h"

namespace tensorctl {
namespace {

using Kind = Value::Kind;

// An object is three levels here: itself, its state, and a pair of dicts.
constexpr size_t kDeepestTree = 3 * kMaxNesting;

class TreeWriter {
 public:
  TreeWriter(const CheckpointTree& tree, TreeEdits edits) : tree_(tree), edits_(std::move(edits)) {}

  TreeContents run() {
    out_.raw("\x80");
    out_.operand(std::max<uint8_t>(2, tree_.pickle->protocol()));
    write_slot({}, tree_.pickle->root());
    out_.raw(".");
    return {out_.bytes(), std::move(storages_), std::move(edits_.unplaced)};
  }

 private:
  void write_slot(Slot slot, Value value) {
    if (edits_.dropped.contains(slot)) return out_.raw("N");
    const auto found = edits_.values.find(slot);
    if (found == edits_.values.end()) return write(value);
    const MetadataEntry& entry = found->second;
    double real = 0;
    if (!entry.is_json) {
      out_.text(entry.value);
    } else if (value.is(Kind::kBool)) {
      write_bool(entry.value == "true");
    } else if (value.is(Kind::kFloat) && reads_as(entry.value, real)) {
      out_.real(real);
    } else {
      out_.integer(parse_integer(entry.value).value());
    }
  }

  void write(Value value) {
    if (const auto found = memo_.find(value.id()); found != memo_.end())
      return out_.recall(found->second);
    if (++depth_ > kDeepestTree)
      fail(ErrorKind::kLimit, "the checkpoint nests deeper than the limit of {} levels",
           kMaxNesting);
    check_header_size(out_.bytes().size());
    value.kind() < Kind::kTuple ? write_scalar(value) : write_compound(value);
    --depth_;
  }

  // Returns false if the value lies within itself, and so has been written meanwhile. That one then
  // takes the place of this, as in Python's own pickler.
  bool remember(Value value) {
    const auto found = memo_.find(value.id());
    if (found == memo_.end()) {
      memo_[value.id()] = out_.remember();
      return true;
    }
    out_.raw("0");
    out_.recall(found->second);
    return false;
  }

  void write_bool(bool value) { out_.raw(value ? "\x88" : "\x89"); }

  void write_scalar(Value value) {
    if (value.is(Kind::kNone)) return out_.raw("N");
    if (value.is(Kind::kBool)) return write_bool(value.integer() != 0);
    if (value.is(Kind::kInteger)) return out_.integer(value.integer());
    if (value.is(Kind::kFloat)) return out_.real(value.real());
    const std::string_view text = value.text();
    if (value.is(Kind::kString)) {
      out_.text(text);
    } else if (value.is(Kind::kBytes)) {
      write_counted(value.opcode(), text);
    } else if (value.is(Kind::kHugeInteger)) {
      write_huge(value.opcode(), text);
    } else if (value.opcode() == 0x93) {  // STACK_GLOBAL
      out_.text(text.substr(0, value.module_size()));
      out_.text(text.substr(value.module_size() + 1));
      out_.raw("\x93");
    } else {
      out_.global(text.substr(0, value.module_size()), text.substr(value.module_size() + 1));
    }
    remember(value);
  }

  // The opcode says how wide the count is.
  void write_counted(uint8_t opcode, std::string_view bytes) {
    out_.operand(opcode);
    if (opcode == 'U' || opcode == 'C' || opcode == 0x8a) {
      out_.operand(static_cast<uint8_t>(bytes.size()));
    } else if (opcode == 'T' || opcode == 'B' || opcode == 0x8b) {
      out_.operand(static_cast<uint32_t>(bytes.size()));
    } else {
      out_.operand<uint64_t>(bytes.size());
    }
    out_.raw(bytes);
  }

  void write_huge(uint8_t opcode, std::string_view text) {
    if (opcode == 'I' || opcode == 'L') return out_.raw(fmt::format("L{}L\n", text));
    std::string bytes;
    for (size_t end = text.size(); end > 2; end -= 2) {
      uint8_t byte = 0;
      std::from_chars(text.data() + end - 2, text.data() + end, byte, 16);
      bytes += static_cast<char>(byte);
    }
    write_counted(opcode, bytes);
  }

  // A dict loses a dropped entry. A sequence has None there, so that the rest keep their positions.
  void write_items(Value container, std::string_view last_opcode) {
    out_.raw("(");
    const bool is_dict = container.is(Kind::kDict);
    for (size_t i = is_dict ? 1 : 0; i < container.size(); i += is_dict ? 2 : 1) {
      if (is_dict && edits_.dropped.contains({container.id(), i})) continue;
      if (is_dict) write(container[i - 1]);
      write_slot({container.id(), i}, container[i]);
    }
    out_.raw(last_opcode);
  }

  void write_compound(Value value) {
    if (value.is(Kind::kObject)) return write_object(value);
    if (value.is(Kind::kPersistentId)) return write_storage(value);
    if (value.is(Kind::kTuple) || value.opcode() == 0x91) {  // FROZENSET
      write_items(value, value.is(Kind::kTuple) ? "t" : "\x91");
      remember(value);
      return;
    }
    const bool is_set = value.opcode() == 0x8f;
    out_.raw(value.is(Kind::kDict) ? "}" : is_set ? "\x8f" : "]");
    remember(value);
    write_items(value, value.is(Kind::kDict) ? "u" : is_set ? "\x90" : "e");
  }

  void write_object(Value object) {
    if (const auto found = edits_.tensors.find(object.id()); found != edits_.tensors.end()) {
      const Tensor& tensor = *found->second.tensor;
      const Value requires_grad = object.arguments()[4];
      const bool may_have_grad =
          tensor.dtype.kind() == DTypeKind::kFloat || tensor.dtype.kind() == DTypeKind::kComplex;
      const std::string key = fmt::format("{} {} {} {}", tensor.dtype.name(), tensor.layout.tag(),
                                          to_string(tensor.device), *found->second.tie);
      out_.tensor(tensor, storage_number(key, tensor),
                  may_have_grad && requires_grad.is(Kind::kBool) && requires_grad.integer() != 0);
      remember(object);
      return;
    }
    const bool is_instance = object.opcode() == 'i' || object.opcode() == 'o';
    if (is_instance) out_.raw("(");
    write(object.callee());
    if (is_instance) {
      for (size_t i = 0; i < object.arguments().size(); ++i) write(object.arguments()[i]);
    } else {
      write(object.arguments());
    }
    if (object.opcode() == 0x92) write(object.keywords());  // NEWOBJ_EX
    out_.operand<uint8_t>(is_instance ? 'o' : object.opcode());
    if (!remember(object)) return;
    if (object.elements().size() > 0)
      write_items(object.elements(), object.elements().opcode() == 0x90 ? "\x90" : "e");
    if (object.entries().size() > 0) write_items(object.entries(), "u");
    if (object.state().is(Kind::kNone)) return;
    write(object.state());
    out_.raw("b");
  }

  // One that a value which is carried over needs.
  void write_storage(Value persistent_id) {
    const Value fields = persistent_id[0];
    const Storage storage = storage_named(persistent_id).value();
    const Tensor bytes{.name = storage.key,
                       .shape = {storage.bytes},
                       .layout = Layout::row_major(1),
                       .payload = tree_.storages.at(persistent_id.id())};
    out_.raw("(");
    out_.text("storage");
    write(fields[1]);
    out_.text(std::to_string(storage_number("carried " + storage.key, bytes)));
    out_.text(fields[3].text());
    out_.integer(fields[4].integer());
    out_.raw("tQ");
  }

  size_t storage_number(const std::string& key, const Tensor& tensor) {
    const auto [place, is_new] = numbers_.try_emplace(key, storages_.size());
    if (is_new) storages_.push_back(tensor);
    return place->second;
  }

  const CheckpointTree& tree_;
  TreeEdits edits_;
  Pickler out_;
  std::unordered_map<uint32_t, uint32_t> memo_;  // by node
  std::vector<Tensor> storages_;
  std::unordered_map<std::string, size_t> numbers_;  // of the storages
  size_t depth_ = 0;
};

}  // namespace

TreeContents pickle_tree(const Bundle& bundle) {
  TreeEdits edits = edits_of(bundle);
  return TreeWriter(*bundle.tree, std::move(edits)).run();
}

}  // namespace tensorctl
