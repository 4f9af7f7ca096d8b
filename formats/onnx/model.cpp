#include "onnx/model.h"

#include "common/names.h"
#include "common/reading.h"
#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/tensor.h"
#include "onnx/quantized.h"

namespace tensorctl::onnx {
namespace {

namespace graph_field {
enum : uint32_t { kNode = 1, kInitializer = 5, kSparseInitializer = 15 };
}
namespace node_field {
enum : uint32_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5 };
}
namespace attribute_field {
enum : uint32_t {
  kName = 1,
  kFloat = 2,
  kInt = 3,
  kTensor = 5,
  kGraph = 6,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kTensors = 10,
  kGraphs = 11,
  kReference = 21,
  kSparseTensor = 22,
  kSparseTensors = 23,
};
}
namespace sparse_field {
enum : uint32_t { kValues = 1, kIndices = 2, kDims = 3 };
}
namespace function_field {
enum : uint32_t { kName = 1, kNode = 7, kDefaultAttribute = 11 };
}
namespace training_field {
enum : uint32_t { kInitialization = 1, kAlgorithm = 2 };
}

// What an attribute belongs to: a node, or a function that gives it a default.
struct Owner {
  Range name;  // read only if a tensor needs it
  bool is_constant = false;
};

class Collector {
 public:
  explicit Collector(Document& document) : document_(document), source_(document.source) {}

  std::vector<Tensor> collect(Range model) && {
    for_each(model, model_field::kGraph, [&](Range graph) { add_graph(graph, 0); });
    for_each(model, model_field::kFunctions, [&](Range function) { add_function(function); });
    for_each(model, model_field::kTrainingInfo, [&](Range training) {
      for (const auto number : {training_field::kInitialization, training_field::kAlgorithm}) {
        for_each(training, number, [&](Range graph) { add_graph(graph, 0); });
      }
    });
    for (Tensor& tensor : tensors_) quantized_.label(tensor);
    return std::move(tensors_);
  }

 private:
  // Visits each string or message that has this field number.
  void for_each(Range message, uint32_t number, const std::function<void(Range)>& visit) {
    for (Fields fields(source_, message); const auto field = fields.next();) {
      if (field->number == number) visit(field->bytes());
    }
  }

  // Of a field that should come once, protobuf keeps the last.
  std::optional<Range> find(Range message, uint32_t number) {
    std::optional<Range> last;
    for_each(message, number, [&](Range range) { last = range; });
    return last;
  }

  std::string own_name(Range tensor) { return tensor_name(source_, tensor).value_or("tensor"); }

  void add(Tensor tensor) {
    check_tensor_count(tensors_.size() + 1);
    // A node lends its name to any number of tensors, so the file's size does not bound this.
    name_bytes_ += tensor.name.size();
    check_header_size(name_bytes_);
    tensors_.push_back(std::move(tensor));
  }

  void add_graph(Range graph, size_t depth) {
    if (depth > kMaxNesting) {
      fail(ErrorKind::kLimit, "subgraphs are nested past the limit of {}; flatten the model",
           kMaxNesting);
    }
    // Initializers first, so that it is they that keep their names.
    for_each(graph, graph_field::kInitializer,
             [&](Range tensor) { add(read_tensor(document_, tensor, own_name(tensor))); });
    for_each(graph, graph_field::kSparseInitializer, [&](Range sparse) {
      add_sparse(sparse, own_name(find(sparse, sparse_field::kValues).value_or(Range{})));
    });
    for_each(graph, graph_field::kNode, [&](Range node) { add_node(node, depth); });
  }

  void add_function(Range function) {
    const Owner owner{.name = find(function, function_field::kName).value_or(Range{})};
    for_each(function, function_field::kDefaultAttribute,
             [&](Range attribute) { add_attribute(attribute, owner, 0); });
    for_each(function, function_field::kNode, [&](Range node) { add_node(node, 0); });
  }

  void add_node(Range node, size_t depth) {
    constexpr int64_t kLongestType = 64;
    std::string type;
    Owner owner;
    Range node_name;
    for (Fields fields(source_, node); const auto field = fields.next();) {
      if (field->number == node_field::kOutput && owner.name.size == 0) owner.name = field->bytes();
      if (field->number == node_field::kName) node_name = field->bytes();
      if (field->number == node_field::kOpType && field->bytes().size <= kLongestType) {
        type = read_name(source_, field->range);
      }
    }
    owner.is_constant = type == "Constant";
    if (is_quantized_operator(type)) remember_inputs(node, type);
    if (owner.name.size == 0) owner.name = node_name;
    for_each(node, node_field::kAttribute,
             [&](Range attribute) { add_attribute(attribute, owner, depth); });
  }

  void remember_inputs(Range node, const std::string& type) {
    constexpr size_t kBytesPerUse = 200;
    QuantizedNode found{type};
    for_each(node, node_field::kInput, [&](Range input) {
      name_bytes_ += input.size + kBytesPerUse;
      check_header_size(name_bytes_);
      found.inputs.push_back(read_name(source_, input));
    });
    for_each(node, node_field::kAttribute, [&](Range attribute) {
      const std::string name = attribute_name(attribute);
      if (name != "axis" && name != "block_size") return;
      int64_t value = 0;
      for (Fields fields(source_, attribute); const auto field = fields.next();) {
        if (field->number == attribute_field::kInt) value = field->integer();
      }
      (name == "axis" ? found.axis : found.block_size) = value;
    });
    quantized_.add(found);
  }

  std::string attribute_name(Range attribute) {
    return read_name(source_, find(attribute, attribute_field::kName).value_or(Range{}));
  }

  void add_attribute(Range attribute, Owner owner, size_t depth) {
    std::optional<std::string> known_name;
    const auto name = [&] {
      if (!known_name) {
        known_name = read_name(source_, owner.name);
        if (!owner.is_constant) *known_name += "." + attribute_name(attribute);
      }
      return *known_name;
    };
    int64_t position = 0;
    const auto next_name = [&] { return fmt::format("{}.{}", name(), position++); };
    for (Fields fields(source_, attribute); const auto field = fields.next();) {
      switch (field->number) {
        case attribute_field::kTensor:
          add(read_tensor(document_, field->bytes(), name()));
          break;
        case attribute_field::kTensors:
          add(read_tensor(document_, field->bytes(), next_name()));
          break;
        case attribute_field::kSparseTensor:
          add_sparse(field->bytes(), name());
          break;
        case attribute_field::kSparseTensors:
          add_sparse(field->bytes(), next_name());
          break;
        case attribute_field::kGraph:
        case attribute_field::kGraphs:
          add_graph(field->bytes(), depth + 1);
          break;
        default:
          break;
      }
    }
    // In a function, a constant may only refer to a value that the caller gives.
    if (owner.is_constant &&
        find(attribute, attribute_field::kReference).value_or(Range{}).size == 0) {
      validating(name(), [&] { add_plain_constant(attribute, name()); });
    }
  }

  // The forms of Constant that hold no TensorProto.
  void add_plain_constant(Range attribute, const std::string& name) {
    const std::string form = attribute_name(attribute);
    if (form == "value_float") {
      add(scalar(attribute, {attribute_field::kFloat, WireType::fixed32, 32}, name));
    } else if (form == "value_int") {
      add(scalar(attribute, {attribute_field::kInt, WireType::varint, 64}, name));
    } else if (form == "value_floats") {
      add(list(attribute, {attribute_field::kFloats, WireType::fixed32, 32}, name));
    } else if (form == "value_ints") {
      add(list(attribute, {attribute_field::kInts, WireType::varint, 64}, name));
    } else if (form == "value_string") {
      add(string_tensor(document_, name, {}));
    } else if (form == "value_strings") {
      int64_t count = 0;
      for_each(attribute, attribute_field::kStrings, [&](Range) { ++count; });
      add(string_tensor(document_, name, {count}));
    }
  }

  Tensor list(Range message, NumberField field, const std::string& name) {
    const Tally tally = tally_numbers(source_, message, field, Counting::kExact);
    const DType dtype = builtin_dtype(field.entry_type == WireType::varint ? "int64" : "float32");
    Tensor tensor = described_tensor(document_, name, dtype, {tally.most});
    tensor.payload = numbers_payload(source_, document_.file, message, field, tally, tally.most);
    return tensor;
  }

  Tensor scalar(Range message, NumberField field, const std::string& name) {
    const Tensor values = list(message, field, name);
    if (values.shape[0] > 1) fail_damaged("it is a scalar, but has several values");
    Tensor tensor = described_tensor(document_, name, values.dtype, {});
    // Writers that use proto3 leave a zero out.
    tensor.payload =
        values.shape[0] == 1 ? values.payload : memory_payload(std::string(tensor.nbytes(), '\0'));
    return tensor;
  }

  void add_sparse(Range sparse, const std::string& name) {
    const auto add_part = [&](uint32_t number, const std::string& suffix) {
      if (const auto part = find(sparse, number)) add(read_tensor(document_, *part, name + suffix));
    };
    add_part(sparse_field::kValues, ".values");
    add_part(sparse_field::kIndices, ".indices");
    add(list(sparse, {sparse_field::kDims, WireType::varint, 64}, name + ".shape"));
  }

  Document& document_;
  Source& source_;
  QuantizedInputs quantized_;
  std::vector<Tensor> tensors_;
  uint64_t name_bytes_ = 0;
};

}  // namespace

std::vector<Tensor> read_model_tensors(Document& document, Range model) {
  std::vector<Tensor> tensors = Collector(document).collect(model);
  UniqueNames().claim_all(tensors);
  for (const Tensor& tensor : tensors) checked_nbytes(tensor);  // a name may have grown too long
  return tensors;
}

}  // namespace tensorctl::onnx
