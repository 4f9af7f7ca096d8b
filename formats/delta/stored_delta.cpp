#include "delta/stored_delta.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "common/reading.h"
#include "core/checked.h"
#include "core/strings.h"
#include "pipeline/checksum.h"
#include "pipeline/digest.h"
#include "pipeline/ranges.h"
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

int64_t delta_slot_size(const Codec& codec) { return codec.chunk_size(0) + 2 * kMostChunkOverhead; }

Slots delta_slots(const Codec& codec) {
  const auto fill = [codec, index = std::make_shared<int64_t>(),
                     size = std::make_shared<int64_t>()](MutableBytes slot,
                                                         const Slots::Pull& pull) {
    if (*index == codec.chunk_count())
      return pull(slot.first(kDeltaTrailerBytes + padding_after(*size + kDeltaTrailerBytes)));
    pull(slot.first(kLengthBytes));
    const int64_t length = coded_length(slot, codec, (*index)++);
    pull(slot.subspan(kLengthBytes, length));
    *size += kLengthBytes + length;
  };
  return {codec.chunk_count() + 1, delta_slot_size(codec), fill};
}

int64_t measure_delta(const Codec& codec, Source& source) {
  const int64_t start = source.position();
  for (int64_t index = 0; index < codec.chunk_count(); ++index)
    source.skip(coded_length(bytes_of(source.read(kLengthBytes, "a chunk")), codec, index));
  const int64_t size = source.position() - start;
  source.seek(start);
  return size;
}

class PatchingReader final : public Reader {
 public:
  PatchingReader(const Tensor& entry, const std::optional<Tensor>& base, const Context& context)
      : entry_(entry),
        delta_(*entry.origin().delta),
        codec_(delta_.codec.alone),
        base_(base),
        stored_(delta_.stored->open(context)) {
    if (!base) return;
    base_payload_ = digesting(*base, [this](const std::string& digest) { base_digest_ = digest; });
    base_reader_ = with_error_context(*base, [&] { return base_payload_->open(context); });
  }

  Fetch request(Range range, Workspace& workspace) override {
    std::vector<Fetch> chunks;
    with_error_context(entry_, [&] {
      for (int64_t at = range.offset; at < range.end(); at += codec_.chunk)
        chunks.push_back(next_chunk(at / codec_.chunk, workspace));
      if (range.end() == codec_.nbytes) read_trailer(workspace);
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
             "model that it was made "
             "from, and the deltas in order",
             hexadecimal(wanted), base_->origin().file, hexadecimal(base_digest_));
      }
      if (load<uint32_t>(&trailer_[kBaseDigestBytes]) != crc_)
        fail_damaged("the result has another checksum");
    });
  }

 private:
  Fetch next(int64_t size, Workspace& workspace) {
    if (size > delta_.stored->size() - position_) fail_damaged("its chunks run past 'stored'");
    return stored_->request({std::exchange(position_, position_ + size), size}, workspace);
  }

  Fetch next_chunk(int64_t index, Workspace& workspace) {
    const MutableBytes head =
        next(codec_.stored ? kLengthBytes : delta_slot_size(codec_), workspace)();
    const int64_t length = coded_length(head, codec_, index);
    if (codec_.stored) return next(length, workspace);
    return [coded = head.subspan(kLengthBytes, length)] { return coded; };
  }

  void read_trailer(Workspace& workspace) {
    if (codec_.stored && position_ != *codec_.stored)
      fail_damaged("its chunks do not end at 'stored'");
    trailer_ = text_of(
        next(codec_.stored ? kDeltaTrailerBytes : delta_slot_size(codec_), workspace)().first(
            kDeltaTrailerBytes));
  }

  const Tensor& entry_;
  const StoredDelta& delta_;
  const Codec& codec_;
  const std::optional<Tensor>& base_;
  std::unique_ptr<Reader> stored_;
  PayloadPtr base_payload_;
  std::unique_ptr<Reader> base_reader_;
  int64_t position_ = 0;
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
  Source& source = reading.source;
  Codec codec = read_codec(entry, tensor.nbytes());
  const int64_t word = entry.get("word").count("'word'");
  if (word > 8 || !std::has_single_bit(static_cast<uint64_t>(word)) || codec.chunk % word != 0 ||
      codec.nbytes % word != 0)
    fail_damaged("'word' must be 1, 2, 4 or 8, and divide 'chunk' and 'nbytes'");
  if (!codec.stored && source.size()) codec.stored = measure_delta(codec, source);
  StoredDelta delta{{codec, static_cast<int>(word), entry.get("ordered").dump() == "true"}};
  if (const std::optional<Json> base = entry.member("base")) delta.base = base->string("'base'");
  if (delta.base && tensor.layout.is_blocked()) fail_damaged("a blocked layout has no base");
  if (codec.stored) {
    if (*codec.stored / (kLengthBytes + 1) < codec.chunk_count())
      fail_damaged(
          fmt::format("{} bytes cannot hold {} chunks", *codec.stored, codec.chunk_count()));
    delta.stored = source.take(checked_add(*codec.stored, kDeltaTrailerBytes), tensor.name);
    source.skip(padding_after(delta.stored->size()));
  } else {
    delta.stored = source.take_slots(delta_slots(codec), tensor.name);
  }
  if (reading.options.headers_only) delta.stored.reset();  // or a pipe would be spooled for it
  mark_unreadable(tensor, "it is a delta, which the command patch applies to the old model");
  Origin& origin = tensor.own_origin();
  origin.codec = kDeltaCodec;
  origin.stored_bytes = codec.stored;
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
