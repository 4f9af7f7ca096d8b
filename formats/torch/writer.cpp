#include "torch/writer.h"

#include <limits>
#include <unordered_map>

#include "common/limits.h"
#include "common/metadata.h"
#include "containers/zip/writer.h"
#include "core/fail.h"
#include "core/shape.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "torch/storage.h"
#include "torch/torch.h"

namespace tensorctl {
namespace {

bool is_float4(const DType& dtype) { return dtype.name() == "float4_e2m1fn"; }

// Protocol 2, and only the opcodes that torch's restricted loader knows.
class Pickler {
 public:
  void raw(std::string_view opcodes) { bytes_ += opcodes; }

  void text(std::string_view text) {
    raw("X");
    append_number(bytes_, static_cast<uint32_t>(text.size()));
    raw(text);
  }

  void integer(int64_t value) {
    if (value <= std::numeric_limits<int32_t>::max()) {
      raw("J");
      append_number(bytes_, static_cast<int32_t>(value));
    } else {
      raw("\x8a\x08");
      append_number(bytes_, value);
    }
  }

  void tuple(const Shape& values) {
    raw("(");
    for (const int64_t value : values) integer(value);
    raw("t");
  }

  // There are few of these, so a one-byte memo index does.
  void global(std::string_view module, std::string_view name) {
    const std::string opcode = fmt::format("c{}\n{}\n", module, name);
    const auto [entry, is_new] = memo_.try_emplace(opcode, static_cast<char>(memo_.size()));
    raw((is_new ? opcode + "q" : "h") + entry->second);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::unordered_map<std::string, char> memo_;
};

// Dtypes without a storage class use an untyped storage, counted in bytes, and name themselves.
void pickle_tensor(Pickler& out, const Tensor& tensor, size_t index) {
  Shape shape = tensor.shape;
  if (is_float4(tensor.dtype)) shape.back() /= 2;
  const std::string_view storage_class = storage_class_of(tensor.dtype);
  const bool typed = !storage_class.empty();
  out.global("torch._utils", typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3");
  out.raw("((");
  out.text("storage");
  out.global(typed ? "torch" : "torch.storage", typed ? storage_class : "UntypedStorage");
  out.text(std::to_string(index));
  out.text(to_string(tensor.device));
  out.integer(typed ? element_count(shape) : tensor.payload->size());
  out.raw("tQ");
  out.integer(0);
  out.tuple(shape);
  out.tuple(row_major_strides(shape));
  out.raw("\x89");  // requires_grad
  out.global("collections", "OrderedDict");
  out.raw(")R");  // no hooks
  if (!typed) out.global("torch", tensor.dtype.name() + (is_float4(tensor.dtype) ? "_x2" : ""));
  out.raw("tR");
}

}  // namespace

bool torch_holds(const DType& dtype) {
  if (dtype.has_values()) return dtype.bits() >= 8 || is_float4(dtype);
  // Of the opaque dtypes, the quantized ones would need their scales.
  for (const std::string_view name : {"bits8", "bits16", "bits1x8", "bits2x4", "bits4x2"}) {
    if (dtype.name() == name) return true;
  }
  return false;
}

void check_for_torch(const Tensor& tensor) {
  if (is_float4(tensor.dtype) && (tensor.shape.empty() || tensor.shape.back() % 2 != 0)) {
    fail(ErrorKind::kUnsupported,
         "torch keeps float4 in pairs, so the last axis of {} must be even; use a wider "
         "`ModelCast::to`",
         to_string(tensor.shape));
  }
  if (!is_utf8(tensor.name)) {
    fail(ErrorKind::kUnsupported,
         "Python cannot load a name that is not UTF-8; write .safetensors");
  }
}

void write_checkpoint(const Bundle& bundle, const Writing& writing) {
  const std::string folder = "archive/";
  Pickler pickler;
  pickler.raw("\x80\x02");
  if (writing.options.keeps_nesting) {
    pickle_tensor(pickler, bundle.tensors.at(0), 0);
  } else {
    pickler.raw("}");
    for (size_t i = 0; i < bundle.tensors.size(); ++i) {
      pickler.text(bundle.tensors[i].name);
      pickle_tensor(pickler, bundle.tensors[i], i);
      pickler.raw("s");
    }
  }
  pickler.raw(".");
  check_header_size(pickler.bytes().size());
  const std::string metadata = metadata_json(bundle.metadata, false);
  check_header_size(metadata.size());

  ZipWriter zip(writing.sink, writing.context);
  zip.add(folder + "data.pkl", pickler.bytes());
  zip.add(folder + "byteorder", "little");
  // Never deflated: torch would map such a storage as it lies, and load garbage.
  zip.add(
      bundle.tensors,
      [&](size_t index) { return ZipWriter::Heading{folder + "data/" + std::to_string(index)}; },
      {});
  zip.add(folder + "version", "3\n");
  if (!bundle.metadata.empty()) zip.add(folder + std::string(kMetadataMember), metadata);
  zip.finish();
}

}  // namespace tensorctl
