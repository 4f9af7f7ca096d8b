#include "onnx/onnx.h"

#include <limits>
#include <unordered_set>

#include "core/fail.h"
#include "core/limits.h"
#include "onnx/model.h"

namespace tensorctl {
namespace onnx {
namespace {

constexpr int64_t kLargestMessage = std::numeric_limits<int32_t>::max();

// A file does not say which message it holds, so the wire types of its fields have to.
struct Outline {
  uint32_t integers = 0;  // a bit for each field number under 32 that came as a varint
  uint32_t strings = 0;   // likewise for strings, messages and packed runs

  bool has_integer(uint32_t number) const { return (integers >> number & 1) != 0; }
  bool has_string(uint32_t number) const { return (strings >> number & 1) != 0; }
};

[[noreturn]] void fail_not_onnx() {
  fail(ErrorKind::kBadInput,
       "this is neither an ONNX ModelProto nor a TensorProto (a bare GraphProto or a TensorFlow "
       ".pb, perhaps); export it as an ONNX model, or name its real format with "
       "`ReadOptions::format`");
}

[[noreturn]] void fail_container() {
  fail(ErrorKind::kUnsupported,
       "this is an ONNX SequenceProto, OptionalProto or MapProto, but only a TensorProto or a "
       "ModelProto is read; save each of its tensors with onnx.save_tensor");
}

Outline outline_of(Source& source, Range whole) {
  // Writers start with field 1 or 2. What does not, and is broken, was probably never ONNX.
  const bool starts_well = source.peek(1).find_first_of("\x08\x0a\x10\x12") == 0;
  Outline outline;
  try {
    for (Fields fields(source, whole); const auto field = fields.next();) {
      const uint32_t bit = field->number < 32 ? 1U << field->number : 0;
      if (field->type == WireType::varint) outline.integers |= bit;
      if (field->type == WireType::length_delimited) outline.strings |= bit;
    }
  } catch (const Error& error) {
    if (!starts_well && error.kind() == ErrorKind::kBadInput) fail_not_onnx();
    throw;
  }
  return outline;
}

// The containers have a name and a type where a tensor has packed dims and a type, and no field
// from 8 on.
bool may_be_container(Outline outline) {
  return !outline.has_integer(tensor_field::kDims) &&
         (outline.integers | outline.strings) >> tensor_field::kName == 0;
}

std::vector<MetadataEntry> read_metadata(Source& source, Range whole, bool is_model) {
  const uint32_t props =
      is_model ? uint32_t{model_field::kMetadataProps} : uint32_t{tensor_field::kMetadataProps};
  std::vector<MetadataEntry> metadata;
  std::unordered_set<std::string> keys;
  int64_t total_bytes = 0;
  for (Fields fields(source, whole); const auto field = fields.next();) {
    const bool is_name = is_model && field->number == model_field::kProducerName;
    const bool is_version = is_model && field->number == model_field::kProducerVersion;
    if (field->number != props && !is_name && !is_version) continue;
    if (field->bytes().size == 0) continue;
    total_bytes += field->range.size;
    check_header_size(total_bytes);
    MetadataEntry entry =
        field->number == props
            ? read_pair(source, field->range)
            : MetadataEntry{is_name ? "producer_name" : "producer_version",
                            read_text(source, field->range, kMaxHeaderBytes, "a string")};
    if (keys.insert(entry.key).second) metadata.push_back(std::move(entry));
  }
  return metadata;
}

Tensor read_lone_tensor(Document& document, Range whole, Outline outline,
                        const std::string& default_name) {
  const bool doubtful = may_be_container(outline);
  // A container keeps its tensors, or a map its keys, in the field that a tensor hardly ever has.
  if (doubtful &&
      (outline.has_string(tensor_field::kSegment) || outline.has_integer(tensor_field::kSegment))) {
    fail_container();
  }
  try {
    return read_tensor(document, whole, tensor_name(document.source, whole).value_or(default_name));
  } catch (const Error& error) {
    if (doubtful && outline.has_string(tensor_field::kDims) && error.kind() != ErrorKind::kIo) {
      throw error_with(ErrorKind::kBadInput,
                       say("this is an ONNX SequenceProto, OptionalProto or MapProto, which are "
                           "not read, or else a bad TensorProto: ") +
                           message_of(error));
    }
    throw;
  }
}

Bundle read(Reading& reading) {
  const std::unique_ptr<Source> source = reading.source.seekable_rest();
  reading.trailing = TrailingData::kAnything;
  const Range whole{0, source->size().value()};
  Document document{*source, source->window(whole), reading.origin,
                    ExternalFiles(reading.origin->file)};
  const Outline outline = outline_of(*source, whole);
  if (outline.has_integer(tensor_field::kDataType)) {
    return {{read_lone_tensor(document, whole, outline, reading.default_name)},
            read_metadata(*source, whole, false)};
  }
  if (outline.has_string(model_field::kIrVersion)) fail_not_onnx();
  if (outline.has_string(model_field::kGraph)) {
    return {.tensors = read_model_tensors(document, whole),
            .metadata = read_metadata(*source, whole, true),
            .flattened_files = {reading.origin->file},
            .borrowed_files = document.external.paths()};
  }
  if (!outline.has_integer(model_field::kIrVersion)) fail_not_onnx();
  fail(ErrorKind::kBadInput,
       "truncated: the input ends at byte {}, before a model's graph or a tensor's data type; "
       "copy or download it again, or check that it is ONNX",
       whole.size);
}

bool holds(const DType& dtype) { return data_type_of(dtype).has_value(); }

void check(const Tensor& tensor) {
  if (tensor.nbytes() <= kLargestMessage - std::ssize(tensor_header(tensor))) return;
  fail(ErrorKind::kLimit,
       "{} bytes and their header are past protobuf's limit of 2 GB a message; write .tensor or "
       ".safetensors, or take a part with `ModelSource::slice`",
       tensor.nbytes());
}

void write(const Bundle& bundle, const Writing& writing) {
  writing.sink.write(tensor_header(bundle.tensors.front()));
  write_payloads(writing.context, bundle.tensors, writing.sink);
}

}  // namespace
}  // namespace onnx

const Format kOnnxFormat = {
    .name = "onnx",
    .extensions = ".onnx .pb",
    .summary = "an ONNX TensorProto; the tensors of a model are also read",
    .read = onnx::read,
    .write = onnx::write,
    .holds = onnx::holds,
    .check = onnx::check,
};

}  // namespace tensorctl
