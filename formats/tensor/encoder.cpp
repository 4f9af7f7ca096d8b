// Planes pay for most numbers, but not where whole elements repeat (sparse tensors, few distinct
// values), because each plane would then have to describe the same repeats again.
#include <algorithm>
#include <array>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "kernels/planes.h"
#include "pipeline/preview.h"
#include "tensor/codec.h"
#include "tensor/plane_coder.h"

namespace tensorctl {
namespace {

constexpr int64_t kGlance = 32 << 10;
// Matches cannot cross chunks, so those that rely on matches are longer.
constexpr int64_t kLongChunk = 4 * kBlockBytes;

Codec whole_bytes(const Tensor& tensor) { return {tensor.payload->size(), kLongChunk}; }

// One bit of rotation puts a float's sign below its mantissa, and its exponent in the top byte.
Codec by_planes(const Tensor& tensor) {
  const DType part = part_of(tensor.dtype);
  const int64_t bits = part.bits();
  if (part.block() > 1 || (bits != 16 && bits != 32 && bits != 64)) return whole_bytes(tensor);
  return {tensor.payload->size(), kBlockBytes, static_cast<int>(bits / 8),
          part.kind() == DTypeKind::kFloat ? 1 : 0};
}

struct Trial {
  Codec best;
  bool found_matches = false;
};

Trial try_on(const std::string& sample, const Tensor& tensor, Workspace& workspace) {
  const Codec planes = by_planes(tensor);
  Codec whole = whole_bytes(tensor);
  const auto size_with = [&](const Codec& codec) {
    int64_t size = 0;
    for (size_t at = 0; at < sample.size(); at += codec.chunk) {
      workspace.reset();
      size += std::ssize(encode_chunk(
          codec, 1, bytes_of(std::string_view(sample).substr(at, codec.chunk)), workspace));
    }
    return size;
  };
  // A start that is all one value says nothing about the rest, if there is any.
  const bool constant = std::equal(sample.begin() + planes.planes, sample.end(), sample.begin());
  if (constant && std::ssize(sample) < whole.nbytes) return {planes, true};
  const int64_t whole_size = size_with(whole);
  const int64_t planes_size = planes.planes > 1 ? size_with(planes) : whole_size + 1;
  // Noise has no matches to gain from long chunks, and short ones stay in the cache.
  if (whole_size >= std::ssize(sample)) whole.chunk = kBlockBytes;
  return {whole_size < planes_size ? whole : planes, whole_size < std::ssize(sample) * 2 / 5};
}

// A glance settles weights. Matches gain from a long history, so data that has them gets a full
// chunk, which such data also compresses quickly.
Codec choose_by_trial(const Tensor& tensor, const Context& context, Workspace& workspace) {
  const Trial glance = try_on(preview(context, *tensor.payload, kGlance), tensor, workspace);
  if (!glance.found_matches || by_planes(tensor).planes == 1 || tensor.payload->size() <= kGlance) {
    return glance.best;
  }
  return try_on(preview(context, *tensor.payload, kLongChunk), tensor, workspace).best;
}

}  // namespace

std::vector<Codec> choose_codecs(std::vector<Tensor>& tensors, const Context& context) {
  std::vector<Codec> codecs;
  std::vector<size_t> to_try;
  for (size_t i = 0; i < tensors.size(); ++i) {
    codecs.push_back(by_planes(tensors[i]));
    if (codecs[i].nbytes == 0) continue;
    // A pipe's later tensors lie behind data that must not be spooled, and go by their dtype.
    if (!tensors[i].payload->access_pattern().once) {
      to_try.push_back(i);
    } else if (i == 0) {
      Workspace workspace;
      const std::string sample = with_error_context(
          tensors[0], [&] { return preview_once(context, tensors[0].payload, kLongChunk); });
      codecs[0] = try_on(sample, tensors[0], workspace).best;
    }
  }
  Context inner = context;
  inner.on_progress = nullptr;
  run_indexed(context, std::ssize(to_try), [&](int64_t task, Workspace& workspace) -> Commit {
    const Tensor& tensor = tensors[to_try[task]];
    codecs[to_try[task]] =
        with_error_context(tensor, [&] { return choose_by_trial(tensor, inner, workspace); });
    return {};
  });
  return codecs;
}

Bytes encode_chunk(const Codec& codec, int level, Bytes chunk, Workspace& workspace) {
  const int64_t size = std::ssize(chunk) / codec.planes;
  std::array<uint8_t*, kMostPlanes> planes{};
  const bool as_it_is = codec.planes == 1 && codec.rotate == 0;
  if (!as_it_is) {
    for (int k = 0; k < codec.planes; ++k) planes[k] = workspace.take(size).data();
    split_planes(chunk.data(), size, codec.rotate, std::span(planes).first(codec.planes));
  }
  // The planes start on a cache line. On AMD's CPUs, memcpy is several times slower to a place that
  // is a few bytes further into its page than the source.
  const MutableBytes out =
      workspace.take(kCacheLine + std::ssize(chunk)).subspan(kCacheLine - codec.lengths_size());
  int64_t end = codec.lengths_size();
  for (int k = 0; k < codec.planes; ++k) {
    const int64_t length =
        encode_plane(as_it_is ? chunk : Bytes(planes[k], size), level, &out[end], workspace);
    store(&out[4 * k], static_cast<uint32_t>(length));
    end += length;
  }
  return out.first(end);
}

Encoder chunk_encoder(const Codec& codec, int level) {
  return {codec.chunk, [codec, level](Bytes chunk, Workspace& workspace) {
            return encode_chunk(codec, level, chunk, workspace);
          }};
}

}  // namespace tensorctl
