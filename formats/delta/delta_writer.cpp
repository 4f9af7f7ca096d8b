#include "delta/delta_writer.h"

#include <algorithm>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/tensor.h"
#include "delta/stored_delta.h"
#include "pipeline/checksum.h"
#include "pipeline/digest.h"
#include "pipeline/ranges.h"
#include "pipeline/stage.h"
#include "tensor/header_line.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// A stage gives each chunk a slot: its share of the checksum, its length, and its coded bytes.
constexpr int64_t kSlotHead = 8;

DeltaCodec delta_codec_for(const Tensor& tensor, const Codec& alone) {
  const DType part = part_of(tensor.dtype);
  const int64_t bits = part.bits();
  const bool has_words = part.block() == 1 && (bits == 8 || bits == 16 || bits == 32 || bits == 64);
  return {alone, has_words ? static_cast<int>(bits / 8) : 1,
          has_words && part.kind() == DTypeKind::kFloat && part.row().format.sign_bit() != 0};
}

struct DeltaProgress {
  int64_t start = 0;
  uint32_t crc = 0;
  std::string base_digest = std::string(kBaseDigestBytes, '\0');
};

Job delta_job(const Tensor& tensor, const Tensor* base, StoredDelta& delta,
              const Writing& writing) {
  const auto progress = std::make_shared<DeltaProgress>();
  const DeltaCodec codec = delta.codec;
  const int64_t chunk = std::max<int64_t>(1, codec.alone.chunk_size(0));
  const int64_t slot = kSlotHead + chunk + kMostChunkOverhead;
  std::vector<StageInput> inputs = {{window(payload_of(tensor), {0, codec.alone.nbytes}), chunk}};
  if (base != nullptr)
    inputs.push_back(
        {digesting(logical(*base),
                   [progress](const std::string& digest) { progress->base_digest = digest; }),
         chunk, *base});
  const auto encode = [=, level = writing.options.level.value_or(1)](
                          std::span<const Bytes> in, MutableBytes out, int64_t offset) {
    thread_local Workspace workspace;
    for (int64_t at = 0; !out.empty(); at += chunk, out = out.subspan(slot)) {
      workspace.reset();
      const Bytes values = in[0].subspan(at, std::min(chunk, std::ssize(in[0]) - at));
      const Bytes coded =
          encode_delta_chunk(codec, level, values,
                             in.size() > 1 ? in[1].subspan(at, values.size()) : Bytes(), workspace);
      store(out.data(), crc_share(values, offset / slot * chunk + at, codec.alone.nbytes));
      store(&out[4], static_cast<uint32_t>(coded.size()));
      std::ranges::copy(coded, &out[kSlotHead]);
    }
  };
  Sink& sink = writing.sink;
  Job job{.payload =
              staged(std::move(inputs), {.description = "code the differences",
                                         .size = checked_mul(codec.alone.chunk_count(), slot),
                                         .out_unit = slot,
                                         .start = stateless(encode)})};
  job.begin = [progress, &sink] { progress->start = sink.position(); };
  job.process = [progress, slot, &sink](const Block& block, Workspace&) -> Commit {
    return [progress, slot, &sink, slots = block.bytes] {
      for (int64_t at = 0; at < std::ssize(slots); at += slot) {
        progress->crc ^= load<uint32_t>(&slots[at]);
        sink.write(slots.subspan(at + 4, 4 + load<uint32_t>(&slots[at + 4])));
      }
    };
  };
  job.end = [progress, &sink, &delta] {
    delta.codec.alone.stored = sink.position() - progress->start;
    sink.write(progress->base_digest);
    write_trailer(sink, progress->crc);
  };
  return job;
}

}  // namespace

// Where it can seek, it leaves room in the header for the largest sizes, and comes back to it.
void write_delta_file(Bundle bundle, const std::vector<const Tensor*>& bases,
                      const Writing& writing) {
  Sink& sink = writing.sink;
  std::vector<Tensor> coded = std::move(bundle.tensors);
  for (size_t i = 0; i < coded.size(); ++i) {
    payload_of(coded[i]);
    bundle.tensors.emplace_back(coded[i]).payload.reset();
    if (bases[i] != nullptr) coded[i] = logical(coded[i]);
  }
  std::vector<StoredDelta> deltas;
  for (Codec codec : choose_codecs(coded, writing.context)) {
    const size_t i = deltas.size();
    if (sink.can_seek())
      codec.stored = checked_add(codec.nbytes, codec.chunk_count() * (4 + kMostChunkOverhead));
    deltas.push_back({delta_codec_for(coded[i], codec),
                      bases[i] != nullptr ? std::optional(bases[i]->name) : std::nullopt});
  }
  const HeaderExtras extras{JsonObject().number(kDeltaCheckKey, delta_check(bundle)),
                            [&](size_t i) { return delta_members(deltas[i]); }};
  const std::string header = header_line(bundle, extras);
  sink.write(header);
  Context context = writing.context;
  // Each thread has several chunks' worth of scratch memory.
  context.threads = std::min(
      {thread_count(context), most_compressing_threads(writing.options.level.value_or(1)), 8});
  scan(context, coded, [&](size_t i) { return delta_job(coded[i], bases[i], deltas[i], writing); });
  if (sink.can_seek()) sink.write_at(0, bytes_of(header_line(bundle, extras, header.size())));
}

}  // namespace tensorctl
