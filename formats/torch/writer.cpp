#include "torch/writer.h"

#include "common/metadata.h"
#include "common/word_lists.h"
#include "containers/zip/writer.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/utf8.h"
#include "torch/pickler.h"
#include "torch/torch.h"
#include "torch/tree.h"

namespace tensorctl {
namespace {

TreeContents flat_contents(const Bundle& bundle) {
  Pickler pickler;
  pickler.raw("\x80\x02}");
  for (size_t i = 0; i < bundle.tensors.size(); ++i) {
    pickler.text(bundle.tensors[i].name);
    pickler.tensor(bundle.tensors[i], i);
    pickler.raw("s");
  }
  pickler.raw(".");
  return {pickler.bytes(), bundle.tensors, bundle.metadata};
}

}  // namespace

bool torch_holds(const DType& dtype) {
  if (dtype.has_values()) return dtype.bits() >= 8 || is_float4(dtype);
  // Of the opaque dtypes, the quantized ones would need their scales.
  return is_among(dtype.name(), "bits8 bits16 bits1x8 bits2x4 bits4x2");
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
  const TreeContents contents =
      writing.options.keeps_nesting ? pickle_tree(bundle) : flat_contents(bundle);
  check_header_size(contents.pickle.size());
  const std::string metadata = metadata_json(contents.metadata, false);
  check_header_size(metadata.size());

  ZipWriter zip(writing.sink, writing.context);
  zip.add(folder + "data.pkl", contents.pickle);
  zip.add(folder + "byteorder", "little");
  // Never deflated: torch would map such a storage as it lies, and load garbage.
  zip.add(
      contents.storages,
      [&](size_t index) { return ZipWriter::Heading{folder + "data/" + std::to_string(index)}; },
      {});
  zip.add(folder + "version", "3\n");
  if (!contents.metadata.empty()) zip.add(folder + std::string(kMetadataMember), metadata);
  zip.finish();
}

}  // namespace tensorctl
