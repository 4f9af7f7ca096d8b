// TFLite. The numbers of the fields are those of its schema.fbs.
#include <map>

#include "common/names.h"
#include "common/reading.h"
#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/tensor.h"
#include "edge/edge.h"
#include "edge/flat_file.h"
#include "edge/sparse.h"
#include "tensorctl/json.h"

namespace tensorctl {
namespace {

namespace tfl {

enum ModelField { kVersion = 0, kSubgraphs = 2, kDescription = 3, kBuffers = 4, kSignatures = 7 };
enum SubgraphField { kTensors = 0, kInputs = 1, kOutputs = 2 };
enum TensorField {
  kShape = 0,
  kType = 1,
  kBuffer = 2,
  kName = 3,
  kQuantization = 4,
  kSparsity = 6,
  kShapeSignature = 7,
  kExternalBuffer = 10
};
enum BufferField { kData = 0, kOffset = 1, kSize = 2 };
enum QuantizationField { kScale = 2, kZeroPoint = 3, kDetailsKind = 4, kDetails = 5, kAxis = 6 };
enum BlockwiseField { kScalesTensor = 0, kZeroPointsTensor = 1, kBlockSize = 2, kBlockShape = 3 };
enum SignatureField { kSignatureSubgraph = 4 };
constexpr uint8_t kBlockwise = 2;

constexpr std::string_view kTypes =
    "float32 float16 int32 uint8 int64 - bool int16 complex64 int8 float64 complex128 uint64 - - "
    "uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2";

}  // namespace tfl

class TfliteReader {
 public:
  TfliteReader(Reading& reading, Source& source)
      : reading_(reading),
        file_(source, source.size().value(), reading.context),
        model_(file_.root()),
        buffers_(model_.tables(tfl::kBuffers)),
        subgraphs_(model_.tables(tfl::kSubgraphs)) {}

  Bundle read() {
    if (const auto version = model_.number<uint32_t>(tfl::kVersion); version != 3)
      fail(ErrorKind::kUnsupported,
           "this is TFLite's schema {}, and only 3 is read; convert the model again", version);
    for (size_t i = 0; i < subgraphs_.size(); ++i) read_subgraph(i);
    bundle_.metadata = {{"inputs", ports(tfl::kInputs), true},
                        {"outputs", ports(tfl::kOutputs), true}};
    if (const std::string text = model_.text(tfl::kDescription); !text.empty())
      bundle_.metadata.push_back({"description", text});
    bundle_.flattened_files = {reading_.origin->file};
    return std::move(bundle_);
  }

 private:
  Tensor described(const FlatTable& table, size_t subgraph, int64_t index) const {
    Tensor tensor{table.text(tfl::kName),
                  listed_dtype(tfl::kTypes, table.number<int8_t>(tfl::kType), "tflite"),
                  table.numbers<int32_t>(tfl::kShape)};
    if (tensor.name.empty()) tensor.name = fmt::format("subgraph{}.tensor{}", subgraph, index);
    tensor.source = reading_.origin;
    validating(tensor.name, [&] { tensor.layout = Layout::row_major(tensor.shape.size()); });
    return tensor;
  }

  Range data_of(const FlatTable& table) const {
    const auto index = table.number<uint32_t>(tfl::kBuffer);
    if (index == 0) return {};
    const FlatTable& buffer = flat_item(buffers_, index, "buffer");
    const Range inside = buffer.vector(tfl::kData, 1);
    const auto offset = buffer.number<int64_t>(tfl::kOffset);
    return inside.size > 0 || offset == 0 || offset == 1
               ? inside
               : Range{offset, buffer.number<int64_t>(tfl::kSize)};
  }

  void attach_data(Tensor& tensor, const FlatTable& table, Range data) {
    const int64_t size = checked_nbytes(tensor);
    if (table.number<uint32_t>(tfl::kExternalBuffer) != 0)
      return mark_unreadable(tensor, "its data is in an external buffer, in another file");
    if (tensor.dtype.kind() == DTypeKind::kOpaque)
      return mark_unreadable(tensor, "its elements are strings, or of a type that is not known");
    tensor.payload = file_.payload(data, tensor.name);
    if (const FlatTable sparsity = table.table(tfl::kSparsity)) return make_dense(tensor, sparsity);
    // LiteRT allows a buffer that is longer.
    if (data.size < size) {
      fail(ErrorKind::kBadInput, "{} {} takes {} bytes, but its buffer has {}; the file is damaged",
           tensor.dtype.name(), to_string(tensor.shape), size, data.size);
    }
    tensor.payload = file_.payload({data.offset, size}, tensor.name);
    if (table.table(tfl::kQuantization).vector(tfl::kScale, 4).size > 0) return;
    const auto [first, is_new] =
        firsts_.try_emplace({data.offset, tensor.dtype.name(), tensor.shape}, tensor.name);
    if (!is_new) tensor.own_origin().alias_of = first->second;
  }

  // Null if it is empty.
  std::shared_ptr<const Tensor> vector_tensor(const FlatTable& table, int field, const char* dtype,
                                              const char* name) const {
    const DType type = builtin_dtype(dtype);
    const Range range = table.vector(field, type.bits() / 8);
    if (range.size == 0) return nullptr;
    return std::make_shared<const Tensor>(Tensor{name,
                                                 type,
                                                 {range.size * 8 / type.bits()},
                                                 Layout::row_major(1),
                                                 {},
                                                 file_.payload(range, name),
                                                 reading_.origin});
  }

  // `places` gives, for each index in the subgraph, the constant's place in the bundle.
  void attach_scales(Tensor& tensor, const FlatTable& quantization,
                     const std::map<int64_t, size_t>& places) {
    DeclaredScaling scaling{
        .codes = tensor.name,
        .axis = tensor.shape.size() == 1 ? 0 : quantization.number<int32_t>(tfl::kAxis),
        .own_scale = vector_tensor(quantization, tfl::kScale, "float32", "scale"),
        .own_zero_point = vector_tensor(quantization, tfl::kZeroPoint, "int64", "zero_point")};
    const auto details = quantization.number<uint8_t>(tfl::kDetailsKind);
    if ((details == 0 && !scaling.own_scale) || is_wide_float(tensor.dtype)) return;
    Origin& origin = tensor.own_origin();
    origin.alias_of.reset();
    origin.scheme = details == 0 ? "TFLite" : "TFLite blockwise";
    if (details != 0) {
      const FlatTable blocks = quantization.table(tfl::kDetails);
      if (details != tfl::kBlockwise || blocks.vector(tfl::kBlockShape, 4).size > 0) {
        origin.scheme = "TFLite's custom, multi-axis or block-shape quantization";
        return;
      }
      const auto companion = [&](int field, std::string& name) -> std::shared_ptr<const Tensor> {
        const auto place = places.find(blocks.number<int32_t>(field));
        if (place == places.end() || &bundle_.tensors[place->second] == &tensor) return nullptr;
        Tensor& found = bundle_.tensors[place->second];
        Origin& own = found.own_origin();
        own.scheme = origin.scheme;
        own.is_companion = true;
        name = found.name;
        return std::make_shared<const Tensor>(found);
      };
      scaling.axis = -1;
      scaling.block = blocks.number<int32_t>(tfl::kBlockSize);
      scaling.own_scale = companion(tfl::kScalesTensor, scaling.scale);
      scaling.own_zero_point = companion(tfl::kZeroPointsTensor, scaling.zero_point);
      const bool lacks_zero =
          !scaling.own_zero_point && blocks.number<int32_t>(tfl::kZeroPointsTensor) >= 0;
      if (!scaling.own_scale || lacks_zero || scaling.block <= 0) return;
    }
    origin.scaling = std::make_shared<const DeclaredScaling>(std::move(scaling));
  }

  void read_subgraph(size_t subgraph) {
    const std::vector<FlatTable> tables = subgraphs_[subgraph].tables(tfl::kTensors);
    std::map<int64_t, size_t> places;
    for (int64_t i = 0; i < std::ssize(tables); ++i) {
      const Range data = data_of(tables[i]);
      if (data.size == 0 && tables[i].number<uint32_t>(tfl::kExternalBuffer) == 0) continue;
      Tensor tensor = described(tables[i], subgraph, i);
      tensor.name = names_.claim(tensor.name);
      validating(tensor.name, [&] { attach_data(tensor, tables[i], data); });
      places[i] = bundle_.tensors.size();
      bundle_.tensors.push_back(std::move(tensor));
      check_tensor_count(bundle_.tensors.size());
    }
    for (const auto& [index, place] : places)
      attach_scales(bundle_.tensors[place], tables[index].table(tfl::kQuantization), places);
  }

  static std::string one_or_list(const std::vector<std::string>& numbers) {
    if (numbers.size() < 2) return numbers.empty() ? "null" : numbers[0];
    return json_list(numbers, std::identity{});
  }

  JsonObject port(const FlatTable& table, size_t subgraph, int64_t index) const {
    const Tensor tensor = described(table, subgraph, index);
    const FlatTable quantization = table.table(tfl::kQuantization);
    std::vector<std::string> scales;
    std::vector<std::string> zeros;
    for (const int64_t bits : quantization.numbers<uint32_t>(tfl::kScale))
      scales.push_back(json_number(std::bit_cast<float>(static_cast<uint32_t>(bits))));
    for (const int64_t zero : quantization.numbers<int64_t>(tfl::kZeroPoint))
      zeros.push_back(std::to_string(zero));
    if (zeros.empty() || scales.empty()) zeros.assign(scales.size(), "0");
    JsonObject object;
    object.text("name", tensor.name)
        .text("dtype", tensor.dtype.name())
        .json("shape", to_string(tensor.shape))
        .json("scale", one_or_list(scales))
        .json("zero_point", one_or_list(zeros));
    const Shape signature = table.numbers<int32_t>(tfl::kShapeSignature);
    if (!signature.empty() && signature != tensor.shape)
      object.json("shape_signature", to_string(signature));
    if (subgraph > 0) object.number("subgraph", static_cast<int64_t>(subgraph));
    return object;
  }

  // Of the first subgraph, and of any other that a signature leads to.
  std::string ports(int field) const {
    std::map<size_t, std::map<int64_t, std::string>> entries;  // with the signature's names
    if (!subgraphs_.empty()) entries[0] = {};
    for (const FlatTable& signature : model_.tables(tfl::kSignatures)) {
      auto& names = entries[signature.number<uint32_t>(tfl::kSignatureSubgraph)];
      for (const FlatTable& entry : signature.tables(field == tfl::kInputs ? 0 : 1))
        names[entry.number<uint32_t>(1)] = entry.text(0);
    }
    std::vector<std::string> objects;
    for (const auto& [subgraph, names] : entries) {
      const FlatTable& graph = flat_item(subgraphs_, static_cast<int64_t>(subgraph), "subgraph");
      const std::vector<FlatTable> tables = graph.tables(tfl::kTensors);
      for (const int64_t index : graph.numbers<int32_t>(field)) {
        JsonObject object = port(flat_item(tables, index, "tensor"), subgraph, index);
        if (names.contains(index))
          object.text("signature_name", names.at(index).substr(0, kMaxNameBytes));
        objects.push_back(object.str());
        check_header_size(objects.size() * kMaxNameBytes);
      }
    }
    return json_list(objects, std::identity{});
  }

  Reading& reading_;
  FlatFile file_;
  FlatTable model_;
  std::vector<FlatTable> buffers_;
  std::vector<FlatTable> subgraphs_;
  Bundle bundle_;
  UniqueNames names_;
  std::map<std::tuple<int64_t, std::string, Shape>, std::string> firsts_;
};

bool starts_like_tflite(std::string_view head) {
  return head.size() >= 8 && head.substr(4, 4) == "TFL3";
}

Bundle read_tflite(Reading& reading) {
  const std::unique_ptr<Source> source = reading.source.seekable_rest();
  reading.trailing = TrailingData::kAnything;
  if (!starts_like_tflite(source->peek(8)))
    fail(ErrorKind::kBadInput,
         "this is no TFLite model, for it lacks the mark TFL3; check the download");
  return TfliteReader(reading, *source).read();
}

}  // namespace

const Format kTfliteFormat = {
    .name = "tflite",
    .extensions = ".tflite",
    .summary = "the constants of a TFLite (LiteRT) model",
    .recognise = starts_like_tflite,
    .read = read_tflite,
    .many_tensors = true,
    .keeps_metadata = true,
    .is_by_request = true,
};

}  // namespace tensorctl
