#include "model/quantization/stored_layer.h"

#include <numeric>

#include "core/fail.h"
#include "core/strings.h"
#include "tensorctl/transform.h"

namespace tensorctl {

Tensor StoredLayer::need(std::string_view ending) const {
  if (std::optional<Tensor> found = find(ending)) return *std::move(found);
  fail(ErrorKind::kBadInput,
       "it is quantized with {}, but {} is missing; if that is in another shard, name the whole "
       "folder",
       layer.scheme->name, quote((layer.stem + std::string(ending)).substr(1)));
}

const QuantizationConfig& StoredLayer::config() const {
  if (folder_config.fault) throw Error(*folder_config.fault);
  return folder_config;
}

std::string StoredLayer::bytes_of(const Tensor& companion) const {
  if (companion.nbytes() > 1 << 20)
    fail(ErrorKind::kLimit, "{} is past the limit of 1 MiB; the file is damaged",
         quote(companion.name));
  std::string bytes(companion.nbytes(), '\0');
  read_into(companion, std::as_writable_bytes(std::span(bytes)), context);
  return bytes;
}

void StoredLayer::fail_variant(std::string_view variant) const {
  fail(ErrorKind::kUnsupported,
       "it is quantized with {} ({}), which cannot be decoded; dequantize it with the library that "
       "made it",
       layer.scheme->name, variant);
}

void StoredLayer::fail_misfit(const Tensor& companion) const {
  fail(ErrorKind::kBadInput,
       "it is {} {} and {} is {} {}, which do not fit together in {}; the file is damaged, or its "
       "config is another model's",
       codes.dtype.name(), to_string(codes.shape), quote(companion.name), companion.dtype.name(),
       to_string(companion.shape), layer.scheme->name);
}

void StoredLayer::require_form(const Tensor& tensor, size_t rank, int64_t bits) const {
  if (tensor.shape.size() != rank || element_count(tensor.shape) == 0 ||
      (bits != 0 && tensor.dtype.bits() != bits))
    fail_misfit(tensor);
}

Tensor swapped(const Tensor& tensor) {
  std::vector<int> axes(tensor.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes.back(), axes[axes.size() - 2]);
  return repack(tensor, {.permute = axes});
}

}  // namespace tensorctl
