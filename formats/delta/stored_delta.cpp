#include "delta/stored_delta.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "common/reading.h"
#include "core/fail.h"
#include "pipeline/checksum.h"
#include "pipeline/digest.h"
#include "pipeline/ranges.h"
#include "tensor/stored_chunks.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

constexpr int64_t kLengthBytes = 4;
constexpr int64_t kDeltaTrailerBytes = kBaseDigestBytes + kCrcBytes;

int64_t coded_length(Bytes head, const Codec& codec, int64_t index) {
  const int64_t length = load<uint32_t>(head.data());
  if (length == 0 || length > codec.chunk_size(index) + kMostChunkOverhead)
    fail_damaged(fmt::format("chunk {} claims {} bytes", index, length));
  return length;
}

ChunkFrames delta_frames(const Codec& codec) {
  return {kLengthBytes, kDeltaTrailerBytes, codec.chunk_size(0) + 2 * kMostChunkOverhead,
          coded_length};
}

class PatchingReader final : public Reader {
 public:
  PatchingReader(const Tensor& entry, const std::optional<Tensor>& base, const Context& context)
      : entry_(entry),
        delta_(*entry.origin().delta),
        codec_(delta_.codec.alone),
        base_(base),
        stored_(delta_.stored, codec_, delta_frames(codec_), context) {
    if (!base) return;
    base_payload_ = digesting(*base, [this](const std::string& digest) { base_digest_ = digest; });
    base_reader_ = with_error_context(*base, [&] { return base_payload_->open(context); });
  }

  Fetch request(Range range, Workspace& workspace) override {
    std::vector<Fetch> chunks;
    with_error_context(entry_, [&] {
      for (int64_t at = range.offset; at < range.end(); at += codec_.chunk)
        chunks.push_back(stored_.next_chunk(at / codec_.chunk, workspace).second);
      if (range.end() == codec_.nbytes) trailer_ = text_of(stored_.trailer(workspace));
    });
    Fetch base =
        base_ ? with_error_context(*base_, [&] { return base_reader_->request(range, workspace); })
              : nullptr;
    return [this, range, &workspace, chunks = std::move(chunks), base = std::move(base)] {
      const MutableBytes values =
          base ? with_error_context(*base_, base) : workspace.take(range.size);
      with_error_context(entry_, [&] {
        for (int64_t i = 0; i < std::ssize(chunks); ++i) {
          const MutableBytes part = values.subspan(
              i * codec_.chunk, std::min(codec_.chunk, range.size - i * codec_.chunk));
          decode_delta_chunk(delta_.codec, chunks[i](), base_.has_value(), part, workspace);
        }
      });
      crc_ ^= crc_share(values, range.offset, codec_.nbytes);
      return values;
    };
  }

  void finish() override {
    if (base_) with_error_context(*base_, [&] { base_reader_->finish(); });
    with_error_context(entry_, [&] {
      const std::string wanted = trailer_.substr(0, kBaseDigestBytes);
      if (base_ && base_digest_ != wanted) {
        fail(ErrorKind::kBadInput,
             "the delta is against a tensor with the hash {}, but that from {} has {}; give the "
             "model that it was made from, and the deltas in order",
             hexadecimal(wanted), base_->origin().file, hexadecimal(base_digest_));
      }
      if (load<uint32_t>(&trailer_[kBaseDigestBytes]) != crc_)
        fail_damaged("the result has another checksum");
    });
  }

 private:
  const Tensor& entry_;
  const StoredDelta& delta_;
  const Codec& codec_;
  const std::optional<Tensor>& base_;
  ChunkReader stored_;
  PayloadPtr base_payload_;
  std::unique_ptr<Reader> base_reader_;
  std::atomic<uint32_t> crc_ = 0;
  std::string base_digest_;
  std::string trailer_;
};

// It has no parts, since a base is known to be right only once all of it has been read.
class PatchedPayload final : public Payload {
 public:
  PatchedPayload(Tensor entry, std::optional<Tensor> base)
      : Payload(entry.nbytes()), entry_(std::move(entry)), base_(std::move(base)) {}

  AccessPattern access_pattern() const override {
    const StoredDelta& delta = *entry_.origin().delta;
    const int64_t chunk = delta.codec.alone.chunk;
    return {.unit = chunk,
            .block = chunk,
            .once = delta.stored->access_pattern().once ||
                    (base_ && base_->payload->access_pattern().once)};
  }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<PatchingReader>(entry_, base_, context);
  }

  void describe(std::vector<std::string>& steps) const override {
    if (base_) base_->payload->describe(steps);
    steps.push_back(fmt::format("{} {}", base_ ? "check its digest, and apply" : "decode it from",
                                entry_.origin().file));
  }

 private:
  Tensor entry_;
  std::optional<Tensor> base_;
};

}  // namespace

void take_delta(Tensor& tensor, Json entry, Reading& reading) {
  const Codec codec = read_codec(entry, tensor.nbytes());
  const int64_t word = entry.get("word").count("'word'");
  if (word > 8 || !std::has_single_bit(static_cast<uint64_t>(word)) || codec.chunk % word != 0 ||
      codec.nbytes % word != 0)
    fail_damaged("'word' must be 1, 2, 4 or 8, and divide 'chunk' and 'nbytes'");
  StoredDelta delta{{codec, static_cast<int>(word), entry.get("ordered").dump() == "true"}};
  if (const std::optional<Json> base = entry.member("base")) delta.base = base->string("'base'");
  if (delta.base && tensor.layout.is_blocked()) fail_damaged("a blocked layout has no base");
  delta.stored = take_chunks(delta.codec.alone, delta_frames(codec), reading.source, tensor.name);
  if (reading.options.headers_only) delta.stored.reset();  // or a pipe would be spooled for it
  mark_unreadable(tensor, "it is a delta, which the command patch applies to the old model");
  Origin& origin = tensor.own_origin();
  origin.codec = kDeltaCodec;
  origin.stored_bytes = delta.codec.alone.stored;
  origin.delta = std::make_shared<const StoredDelta>(std::move(delta));
}

JsonObject delta_members(const StoredDelta& delta) {
  return codec_members(delta.codec.alone, kDeltaCodec)
      .number("word", delta.codec.word)
      .boolean("ordered", delta.codec.is_ordered)
      .json("base", delta.base ? json_string(*delta.base) : "null");
}

int64_t delta_check(const Bundle& bundle) {
  std::string text;
  // A name that is not UTF-8 counts as it is stored.
  const auto add = [&](std::string_view field) {
    const JsonDocument stored(json_string(field), "a name");
    text.append(stored.root().string("a name")).append(1, '\0');
  };
  for (const MetadataEntry& entry : bundle.metadata) {
    add(entry.key);
    add(entry.is_json ? JsonDocument(entry.value, "metadata").root().dump() : entry.value);
  }
  for (const Tensor& t : bundle.tensors) {
    for (const std::string& field :
         {t.name, t.dtype.name(), to_string(t.shape), t.layout.tag(), to_string(t.device)})
      add(field);
  }
  return crc_share(bytes_of(text), 0, std::ssize(text));
}

void check_delta_header(Json header, const Bundle& bundle) {
  const auto is_delta = [](const Tensor& tensor) { return tensor.origin().delta != nullptr; };
  const std::optional<Json> check = header.find(kDeltaCheckKey);
  if (std::ranges::none_of(bundle.tensors, is_delta)) return;
  if (!check || check->count("'delta_check'") != delta_check(bundle) ||
      !std::ranges::all_of(bundle.tensors, is_delta))
    fail(ErrorKind::kBadInput,
         "the delta's header does not fit its checksum, so it is damaged; copy or write it again");
}

Tensor patched(const Tensor& entry, const Tensor* base) {
  Tensor result = entry;
  result.source = std::make_shared<const Origin>(Origin{.file = entry.origin().file});
  if (base != nullptr) result.layout = Layout::row_major(entry.shape.size());
  const auto payload = std::make_shared<PatchedPayload>(
      entry, base != nullptr ? std::optional(logical(*base)) : std::nullopt);
  result.payload = window(payload, {0, payload->size()});
  return result.layout == entry.layout ? result : repack(result, {.to = entry.layout});
}

}  // namespace tensorctl
