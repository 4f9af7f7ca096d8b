#include "torch/flatten.h"

#include <unordered_map>
#include <unordered_set>

#include "common/names.h"
#include "common/reading.h"
#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/limits.h"
#include "core/tensor.h"
#include "folders/training_state.h"
#include "tensorctl/transform.h"
#include "torch/numpy_values.h"
#include "torch/place.h"
#include "torch/plain_values.h"
#include "torch/subclasses.h"

namespace tensorctl {
namespace {

using Kind = Value::Kind;
using Place = TreePlace;

class Flattener {
 public:
  Flattener(const Pickle& pickle, const StorageFinder& finder, const Reading& reading)
      : finder_(finder),
        reading_(reading),
        visits_(pickle.node_count()),
        training_origin_(std::make_shared<Origin>(
            Origin{.file = reading.origin->file, .is_training_state = true})) {}

  CheckpointTree tree;  // its places are filled in only with ReadOptions::keeps_tree

  Bundle run(Value root, const Place& place) {
    visit(root, place);
    if (nested_ || !bundle_.metadata.empty()) bundle_.flattened_files = {reading_.origin->file};
    if (!nested_ && root.is(Kind::kObject) && root.callee().text().starts_with("torch.") &&
        bundle_.tensors.size() == 1) {
      bundle_.bare_file = reading_.origin->file;
    }
    return std::move(bundle_);
  }

 private:
  enum class Visit : uint8_t { kOpen, kUnderWay, kDone };

  // Shared nodes are visited under each of their names, so a small pickle could unfold without
  // end. What it unfolds to is held to the limit on headers.
  void spend(size_t bytes) {
    spent_ += bytes + 4;
    if (spent_ <= kMaxHeaderBytes) return;
    fail(ErrorKind::kLimit,
         "the checkpoint unfolds to more than the limit of 100 MB of names and values");
  }

  void visit(Value value, const Place& place) {
    spend(place.path ? place.path->size() : 0);
    if (place.depth > kMaxNesting) {
      fail(ErrorKind::kLimit, "the checkpoint nests deeper than the limit of {} levels",
           kMaxNesting);
    }
    // A reference back to a container that we are within adds nothing new.
    Visit& visit = visits_[value.id()];
    if (visit != Visit::kOpen) return;
    spend(value.size());
    if (const std::optional<std::string> json = plain_json(value)) {
      return add_plain(value, *json, place);
    }
    visit = Visit::kUnderWay;
    const size_t tensors = bundle_.tensors.size();
    const size_t entries = bundle_.metadata.size();
    search(value, place);
    // Plain values are repeated under other names only while that is cheap: a tangle of settings
    // should not bring the whole file to the limit.
    const bool repeats_values = bundle_.metadata.size() > entries && spent_ < kMaxHeaderBytes / 100;
    visit = bundle_.tensors.size() > tensors || repeats_values ? Visit::kOpen : Visit::kDone;
  }

  void search(Value value, const Place& place) {
    if (value.is(Kind::kDict)) return visit_entries(value, place);
    if (value.is(Kind::kObject)) return visit_object(value, place);
    if (value.is(Kind::kPersistentId)) return add_whole_storage(value, place);
    nested_ = true;
    for (size_t i = 0; i < value.size(); ++i)
      visit(value[i], place.item(std::to_string(i), value, i));
  }

  void visit_entries(Value dict, const Place& place) {
    const bool is_module = !dict.find("_modules").is(Kind::kNone);
    nested_ = nested_ || place.path.has_value();
    for (size_t i = 0; i < dict.size(); i += 2) {
      const std::string key = key_text(dict[i]);
      nested_ = nested_ || !dict[i].is_text();
      if (!is_module) {
        Place inner = place.item(key, dict, i + 1);
        inner.is_training_state =
            place.is_training_state || (!place.path && names_training_state(key));
        visit(dict[i + 1], inner);
        continue;
      }
      // Leaving these levels out gives the names of the module's state_dict().
      const bool hidden = key == "_modules" || key == "_parameters" || key == "_buffers";
      visit(dict[i + 1], (hidden ? place : place.child(key)).quiet().within(dict, i + 1));
    }
  }

  void visit_object(Value object, const Place& place) {
    const std::string_view callee = object.callee().text();
    const std::string_view numpy = numpy_callee(object);
    if (numpy == "_reconstruct" || numpy == "_frombuffer") return add_numpy(object, place);
    const size_t leaves = tree.leaves.size();
    if (add_rebuilt(callee, object.arguments(), place)) {
      const bool is_view = class_name(object.callee()).starts_with("_rebuild_tensor");
      if (is_view && !place.in_compound && tree.leaves.size() > leaves)
        tree.leaves.back().view = object.id();
      return;
    }
    if (callee.starts_with("torch.jit._pickle.")) {
      return visit(object.arguments()[0], place.deeper());
    }
    if (callee == "collections.OrderedDict") {
      // Python 2 passed the pairs as an argument. The state is only versions of modules.
      const Value pairs = object.arguments()[0];
      for (size_t i = 0; i < pairs.size(); ++i) {
        visit(pairs[i][1], place.item(key_text(pairs[i][0]), pairs[i], 1));
      }
      return visit_parts({object.entries()}, place);
    }
    nested_ = true;
    visit_parts({object.arguments()}, place.quiet());
    // With __slots__, the state is a pair of dicts.
    const Value state = object.state();
    const bool slots = state.is(Kind::kTuple) && state.size() == 2 && state[1].is(Kind::kDict);
    visit_parts({slots ? state[0] : state, slots ? state[1] : state[state.size()], object.entries(),
                 object.elements()},
                callee.starts_with("__torch__.") ? place.quiet() : place);
  }

  void visit_parts(std::initializer_list<Value> parts, const Place& place) {
    for (const Value part : parts) {
      if (!part.is(Kind::kNone)) visit(part, part.is(Kind::kDict) ? place : place.deeper());
    }
  }

  // Returns false if `callee` is not one of torch's functions that rebuild a tensor.
  bool add_rebuilt(std::string_view callee, Value arguments, const Place& place) {
    if (!callee.starts_with("torch.")) return false;
    const std::string_view function = callee.substr(callee.rfind('.') + 1);
    if (function == "_rebuild_tensor" || function == "_rebuild_tensor_v2") {
      add_view(arguments, {}, arguments[6], place);
    } else if (function == "_rebuild_tensor_v3") {
      add_view(arguments, arguments[6], arguments[7], place);
    } else if (function.starts_with("_rebuild_parameter")) {
      visit(arguments[0], place.deeper());
      visit_parts({arguments[3]}, place.quiet());
    } else if (function.starts_with("_rebuild_from_type")) {
      // A subclass: the function and arguments for the tensor itself, then its attributes.
      if (arguments[0].text().find("_rebuild_from_type") != callee.npos) {
        fail_damaged_pickle("a subclass wraps itself");
      }
      add_subclass(arguments, place.compound());
    } else if (function.starts_with("_rebuild_device_tensor_from")) {
      add_from_device(arguments, place.compound());
    } else if (function == "_rebuild_meta_tensor_no_storage") {
      add_meta(arguments, place);
    } else if (function == "_rebuild_qtensor") {
      add_quantized(arguments, place);
    } else if (function == "_rebuild_sparse_tensor") {
      add_sparse(arguments[0].arguments()[0].text(), arguments[1], place);
    } else if (function == "_rebuild_nested_tensor") {
      add_components({"buffer", "sizes", "strides", "offsets"}, arguments, place);
    } else {
      return false;
    }
    return true;
  }

  // Visits `value`, and returns the tensors that it added.
  std::span<Tensor> tensors_in(Value value, const Place& place) {
    const size_t before = bundle_.tensors.size();
    visit_parts({value}, place);
    return std::span(bundle_.tensors).subspan(before);
  }

  void add_subclass(Value arguments, const Place& place) {
    const Subclass subclass = describe_subclass(arguments);
    if (!subclass.local_tensor) add_rebuilt(arguments[0].text(), arguments[2], place);
    for (Tensor& tensor : tensors_in(subclass.local_tensor.value_or(arguments[3]), place.quiet())) {
      label_from_subclass(tensor, subclass);
    }
    nested_ = nested_ || subclass.local_tensor;
  }

  // Accelerators such as XLA save a copy on the CPU, perhaps in a wider dtype.
  void add_from_device(Value arguments, const Place& place) {
    for (Tensor& tensor : tensors_in(arguments[0], place.deeper())) {
      tensor.device = parse_device(key_text(arguments[2]));
      const DType dtype = arguments[1].is(Kind::kNone) ? tensor.dtype : torch_dtype(arguments[1]);
      if (dtype == tensor.dtype || !tensor.payload) continue;
      tensor = validating(tensor.name, [&] { return cast(tensor, dtype, {Overflow::kAllow}); });
    }
  }

  template <typename Fill>
  void add_tensor(const Place& place, const Fill& fill) {
    check_tensor_count(bundle_.tensors.size() + 1);
    const std::string base = place.path.value_or(reading_.default_name);
    Tensor tensor{.name = names_.claim(base),
                  .source = place.is_training_state ? training_origin_ : reading_.origin};
    validating(tensor.name, [&] { fill(tensor); });
    if (reading_.options.keeps_tree) tree.leaves.push_back({.slot = place.slot});
    bundle_.tensors.push_back(std::move(tensor));
  }

  void fill(Tensor& tensor, const StorageView& view) {
    fill_from_view(tensor, view, finder_, reading_);
    if (element_count(view.shape) == 0) return;
    const auto [first, is_new] = first_names_.try_emplace(view.identity(), tensor.name);
    if (!is_new) tensor.own_origin().alias_of = first->second;
  }

  static StorageView view_of(Value arguments) {
    const std::optional<Storage> storage = storage_named(arguments[0]);
    if (!storage) fail_damaged_pickle("a tensor has no storage");
    return {*storage, storage->dtype, checked_add(storage->view_offset, arguments[1].integer()),
            integers_of(arguments[2]), integers_of(arguments[3])};
  }

  void add_view(Value arguments, std::optional<Value> dtype, Value flags, const Place& place) {
    add_tensor(place, [&](Tensor& tensor) {
      StorageView view = view_of(arguments);
      if (dtype) view.dtype = torch_dtype(*dtype);
      const auto is_set = [&](std::string_view flag) {
        return flags.find(flag).is(Kind::kBool) && flags.find(flag).integer() != 0;
      };
      view.conjugated = is_set("conj");
      view.negated = is_set("neg");
      fill(tensor, view);
    });
  }

  void add_whole_storage(Value id, const Place& place) {
    const std::optional<Storage> storage = storage_named(id);
    if (!storage) return;
    const Value part = id[0][5];
    const int64_t count =
        part.is_sequence() ? part[2].integer() : storage->bytes / storage->dtype.row().width();
    add_tensor(place, [&](Tensor& tensor) {
      fill(tensor, {*storage, storage->dtype, storage->view_offset, {count}, {1}});
    });
  }

  void add_meta(Value arguments, const Place& place) {
    add_tensor(place, [&](Tensor& tensor) {
      tensor.dtype = torch_dtype(arguments[0]);
      tensor.shape = integers_of(arguments[1]);
      tensor.layout = Layout::row_major(tensor.shape.size());
      tensor.device.type = "meta";
      checked_nbytes(tensor);
      mark_unreadable(tensor, "a meta tensor, which has no data");
    });
  }

  // The integers mean nothing without their scale and zero point, so those come along as tensors.
  // The quantizer is (scheme, scale, zero point), and has an axis too if it is per channel.
  void add_quantized(Value arguments, const Place& at) {
    Place place = at.compound();
    place.path = at.path.value_or(reading_.default_name);
    nested_ = true;
    add_tensor(place, [&](Tensor& tensor) {
      StorageView view = view_of(arguments);
      const std::string& name = view.dtype.name();
      const int64_t per_byte = name == "quint4x2" ? 2 : name == "quint2x4" ? 4 : 1;
      if (per_byte > 1) return fill_packed(tensor, view, per_byte);
      fill(tensor, view);
    });
    const Value quantizer = arguments[4];
    add_numbers<double>(quantizer[1], place.child("q_scale"));
    add_numbers<int64_t>(quantizer[2], place.child("q_zero_point"));
    if (quantizer.size() > 3) add_numbers<int64_t>(quantizer[3], place.child("q_axis"));
  }

  // torch packs these across rows. Where rows are not whole bytes, no array of bytes has the
  // tensor's rank, so it is listed as the narrow integers themselves.
  void fill_packed(Tensor& tensor, StorageView view, int64_t per_byte) {
    const Shape shape = view.shape;
    const int64_t count = element_count(shape);
    const bool whole_rows = !shape.empty() && shape.back() % per_byte == 0;
    if (!whole_rows) view.shape = {count};
    view.shape.back() = ceil_div(view.shape.back(), per_byte);
    view.strides = strides(view.shape, Layout::row_major(view.shape.size())).value();
    fill(tensor, view);
    if (whole_rows || !tensor.payload) return;
    tensor.dtype = builtin_dtype(per_byte == 2 ? "uint4" : "uint2");
    tensor.shape = shape;
    tensor.layout = Layout::row_major(shape.size());
  }

  // A tensor, a number, or in old files a list of numbers.
  template <typename Number>
  void add_numbers(Value value, const Place& place) {
    if (value.is(Kind::kObject)) return visit(value, place);
    constexpr bool kReal = std::is_floating_point_v<Number>;
    std::vector<Number> numbers(value.is_sequence() ? value.size() : 1);
    spend(numbers.size() * sizeof(Number));
    for (size_t i = 0; i < numbers.size(); ++i) {
      const Value item = value.is_sequence() ? value[i] : value;
      if constexpr (kReal) {
        numbers[i] = item.real();
      } else {
        numbers[i] = item.integer();
      }
    }
    add_tensor(place, [&](Tensor& tensor) {
      tensor = make_tensor(tensor.name, builtin_dtype(kReal ? "float64" : "int64"),
                           value.is_sequence() ? Shape{std::ssize(numbers)} : Shape{},
                           std::as_bytes(std::span(numbers)));
      tensor.source = reading_.origin;
    });
  }

  void add_sparse(std::string_view layout, Value data, const Place& place) {
    if (layout.ends_with("coo")) return add_components({"indices", "values", "size"}, data, place);
    const bool by_rows = layout.ends_with('r');
    add_components({by_rows ? "crow_indices" : "ccol_indices",
                    by_rows ? "col_indices" : "row_indices", "values", "size"},
                   data, place);
  }

  void add_components(const std::vector<std::string_view>& names, Value parts, const Place& place) {
    nested_ = true;
    for (size_t i = 0; i < names.size(); ++i) visit(parts[i], place.compound().child(names[i]));
  }

  void add_numpy(Value object, const Place& place) {
    add_tensor(place, [&](Tensor& tensor) {
      fill_from_numpy(tensor, object);
      // Each name holds a copy, so a shared array counts again.
      if (!numpy_seen_.insert(object.id()).second) spend(tensor.nbytes());
    });
  }

  void add_plain(Value value, const std::string& json, const Place& place) {
    spend(json.size());
    const std::string key = place.path.value_or("value");
    if (!place.keeps_plain_values) return;
    const std::optional<std::string> text = plain_text(value);
    const MetadataEntry entry{key, text.value_or(json), !text};
    if (reading_.options.keeps_tree) tree.plain_values.push_back({entry, place.slot});
    if (keys_.insert(key).second) bundle_.metadata.push_back(entry);
  }

  const StorageFinder& finder_;
  const Reading& reading_;
  Bundle bundle_;
  std::vector<Visit> visits_;
  std::shared_ptr<const Origin> training_origin_;
  UniqueNames names_;
  std::unordered_set<std::string> keys_;
  std::unordered_set<uint32_t> numpy_seen_;
  std::unordered_map<std::string, std::string> first_names_;  // by StorageView::identity()
  size_t spent_ = 0;
  bool nested_ = false;
};

void find_storages(CheckpointTree& tree, const StorageFinder& finder) {
  if (finder.big_endian) tree.obstacle = "it is big-endian";
  for (uint32_t id = 0; id < tree.pickle->node_count(); ++id) {
    const Value value(*tree.pickle, id);
    if (!value.is(Kind::kPersistentId)) continue;
    const std::optional<Storage> storage = storage_named(value);
    if (!storage || value[0][5].is_sequence()) {
      tree.obstacle =
          "it is in torch's legacy format, and holds modules' source or views of storages";
    } else {
      tree.storages[id] = finder.bytes(*storage, {0, storage->bytes});
    }
  }
}

}  // namespace

Bundle flatten_checkpoint(const std::shared_ptr<const Pickle>& pickle, const StorageFinder& finder,
                          const Reading& reading, const std::string& root_name) {
  const Place root{root_name.empty() ? std::nullopt : std::optional(root_name)};
  Flattener flattener(*pickle, finder, reading);
  Bundle bundle = flattener.run(pickle->root(), root);
  if (!reading.options.keeps_tree) return bundle;
  CheckpointTree& tree = flattener.tree;
  tree.pickle = pickle;
  for (size_t i = 0; i < tree.leaves.size(); ++i) tree.leaves[i].original = bundle.tensors[i];
  find_storages(tree, finder);
  bundle.tree = std::make_shared<const CheckpointTree>(std::move(tree));
  return bundle;
}

}  // namespace tensorctl
