#include "gguf/writer.h"

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/json.h"
#include "core/limits.h"
#include "core/metadata_values.h"
#include "core/strings.h"
#include "gguf/header.h"
#include "tensorctl/metadata.h"

namespace tensorctl::gguf {
namespace {

using Kind = MetadataType::Kind;

void append_string(std::string& out, std::string_view text) {
  append_number<uint64_t>(out, text.size());
  out += text;
}

void append_type(std::string& out, MetadataType type) {
  uint32_t id = 0;
  while (kind_of_value(static_cast<ValueType>(id)) != type.kind) ++id;
  append_number(out, type.depth > 0 ? ValueType::kArray : static_cast<ValueType>(id));
}

void append_value(std::string& out, Json value, MetadataType type) {
  if (type.depth > 0) {
    append_type(out, {type.kind, type.depth - 1});
    append_number<uint64_t>(out, value.size());
    value.for_each_item("a typed value", [&](Json item) {
      append_value(out, item, {type.kind, type.depth - 1});
    });
  } else if (type.kind == Kind::kString) {
    append_string(out, value.string("a typed value"));
  } else if (!append_metadata_scalar(out, type.kind, value.dump())) {
    fail(ErrorKind::kBadInput,
         "the metadata value {} is no {}; correct it with `ModelConversion::metadata`",
         quote(value.dump()), to_string(type));
  }
}

void append_entry(std::string& out, const Bundle& bundle, const MetadataEntry& entry) {
  if (entry.key.empty())
    fail(ErrorKind::kUnsupported,
         "GGUF has no empty keys; remove that one with `ModelConversion::drop_metadata=''`");
  append_string(out, entry.key);
  if (bundle.stored_header && entry.is_json && bundle.metadata_types.contains(entry.key)) {
    const auto stored = bundle.stored_header->values.find(entry.key);
    if (stored != bundle.stored_header->values.end() && stored->second.json == entry.value) {
      out += stored->second.bytes;
      return;
    }
  }
  const auto declared = bundle.metadata_types.find(entry.key);
  const MetadataType type = entry.key == kAlignmentKey ? MetadataType{Kind::kUint32}
                            : !entry.is_json           ? MetadataType{}
                            : declared != bundle.metadata_types.end()
                                ? declared->second
                                : metadata_type({.metadata = {entry}}, entry.key).value();
  if (type.kind == Kind::kOther || type == MetadataType{}) {
    append_type(out, {});
    return append_string(out, entry.value);
  }
  append_type(out, type);
  append_value(out, JsonDocument(entry.value, "the metadata " + quote(entry.key)).root(), type);
}

int64_t alignment_of(const Bundle& bundle) {
  constexpr int64_t kWidest = 1 << 24;
  const int64_t alignment = metadata_integer(bundle, kAlignmentKey).value_or(kDefaultAlignment);
  if (is_alignment(alignment) && alignment <= kWidest) return alignment;
  fail(ErrorKind::kUsage, "general.alignment is {}, but must be a power of two, up to {}",
       alignment, kWidest);
}

}  // namespace

void check_entry(const Tensor& tensor) {
  if (tensor.shape.size() > 4) {
    fail(ErrorKind::kUnsupported,
         "GGUF holds at most 4 axes, but the shape is {}; reshape it with `view(shape)`",
         to_string(tensor.shape));
  }
  if (tensor.name.size() > 63 || tensor.name.find('\0') != tensor.name.npos) {
    fail(ErrorKind::kUnsupported,
         "ggml loads names of at most 63 bytes, without NUL; shorten it with "
         "`ModelConversion::renames`");
  }
}

void write_file(const Bundle& bundle, const Writing& writing) {
  const StoredHeader stored = bundle.stored_header ? StoredHeader{bundle.stored_header->version,
                                                                  bundle.stored_header->is_padded}
                                                   : StoredHeader{};
  const int64_t alignment = alignment_of(bundle);
  std::string header(kMagic);
  append_number(header, stored.version);
  append_number<uint64_t>(header, bundle.tensors.size());
  append_number<uint64_t>(header, bundle.metadata.size());
  for (const MetadataEntry& entry : bundle.metadata) append_entry(header, bundle, entry);
  int64_t offset = 0;
  for (const Tensor& tensor : bundle.tensors) {
    append_string(header, tensor.name);
    append_number(header, static_cast<uint32_t>(tensor.shape.size()));
    for (size_t axis = tensor.shape.size(); axis-- > 0;) append_number(header, tensor.shape[axis]);
    append_number<uint32_t>(header, tensor.dtype.row().ggml_id);
    append_number(header, offset);
    offset = round_up(checked_add(offset, tensor.nbytes()), alignment);
  }
  check_header_size(header.size());
  if (stored.is_padded || !bundle.tensors.empty())
    header.resize(round_up(std::ssize(header), alignment));
  writing.sink.write(header);
  const auto pad = [&](size_t index, uint32_t) {
    const int64_t size = bundle.tensors[index].nbytes();
    writing.sink.write(std::string(round_up(size, alignment) - size, '\0'));
  };
  write_payloads(writing.context, bundle.tensors, writing.sink, {.after = pad});
}

}  // namespace tensorctl::gguf
