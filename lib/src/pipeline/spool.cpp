#include "pipeline/spool.h"

#include <atomic>

#include "core/checked.h"
#include "os/machine.h"

namespace tensorctl {
namespace {

constexpr int64_t kLargestInMemory = 16 << 20;
constexpr int64_t kMemoryForAllSpools = 48 << 20;
constexpr int64_t kAlignment = 16;  // of a piece, so that it can be used as an array of numbers

std::atomic<int64_t> memory_in_use = 0;

// Bytes that count against the memory of all spools for as long as they live.
struct Counted {
  explicit Counted(std::vector<uint8_t> from) : bytes(std::move(from)) {
    bytes.shrink_to_fit();
    memory_in_use += std::ssize(bytes);
  }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { memory_in_use -= std::ssize(bytes); }

  std::vector<uint8_t> bytes;
};

// Small pieces that memory has no room for share one file, however many spools they come from.
PayloadPtr in_shared_file(Bytes bytes) {
  static std::mutex mutex;
  static std::weak_ptr<const LocalFile> shared;
  static int64_t end = 0;
  const std::lock_guard lock(mutex);
  std::shared_ptr<const LocalFile> file = shared.lock();
  if (!file) {
    shared = file = LocalFile::temporary();
    end = 0;
  }
  const Range range{round_up(end, kAlignment), std::ssize(bytes)};
  file->descriptor()->write_at(range.offset, bytes);
  end = range.end();
  return file_payload(file, range);
}

std::string place_for(int64_t size) {
  return size <= kLargestInMemory ? "in memory" : "in a temporary file";
}

class InOrderPayload final : public Payload {
 public:
  explicit InOrderPayload(PayloadPtr source)
      : Payload(source->size()), source_(std::move(source)) {}

  AccessPattern access_pattern() const override { return {.once = source_->access_pattern().once}; }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return owning_reader(spooled(context, source_), context);
  }

  void describe(std::vector<std::string>& steps) const override {
    source_->describe(steps);
    steps.push_back("put the tiles in order " + place_for(size()));
  }

 private:
  PayloadPtr source_;
};

}  // namespace

void Spool::write(Bytes bytes) {
  const int64_t offset = size_;
  reserve(std::ssize(bytes));
  write_at(offset, bytes);
}

void Spool::expect(int64_t size) {
  if (in_file_ || size > kLargestInMemory - size_) return;
  memory_.reserve(size_ + size);
  ask_for_huge_pages(memory_.data(), memory_.capacity());
}

void Spool::reserve(int64_t size) {
  size_ = checked_add(size_, size);
  if (!in_file_ && size_ <= kLargestInMemory) return memory_.resize(size_);
  if (!in_file_) move_to_file();
  if (size >= kBlockBytes) file_->descriptor()->preallocate(start_ + size_ - size, size);
}

void Spool::write_at(int64_t offset, Bytes bytes) {
  if (bytes.empty()) return;
  if (in_file_) return file_->descriptor()->write_at(start_ + offset, bytes);
  std::memcpy(memory_.data() + offset, bytes.data(), bytes.size());
}

void Spool::move_to_file() {
  if (!file_) file_ = LocalFile::temporary();
  in_file_ = true;
  write_at(0, std::exchange(memory_, {}));
}

PayloadPtr Spool::finish() {
  const int64_t size = std::exchange(size_, 0);
  if (std::exchange(in_file_, false)) {
    return file_payload(file_, {std::exchange(start_, round_up(start_ + size, kAlignment)), size});
  }
  if (memory_in_use + size > kMemoryForAllSpools) return in_shared_file(std::exchange(memory_, {}));
  const auto kept = std::make_shared<const Counted>(std::exchange(memory_, {}));
  return memory_payload(kept->bytes, kept);
}

std::shared_ptr<const File> Spool::finish_as_file() {
  if (!in_file_) move_to_file();
  return file_;
}

PayloadPtr spooled(const Context& context, PayloadPtr payload) {
  Spool spool;
  write_payload(context, std::move(payload), spool);
  return spool.finish();
}

Mapping addressable(const Context& context, const PayloadPtr& payload, Verify verify) {
  std::optional<Mapping> mapping;
  if (payload->size() >= kSmallestMapped) mapping = payload->map(context, verify);
  if (!mapping) mapping = spooled(context, payload)->map(context, verify);
  if (!mapping) fail(ErrorKind::kIo, "cannot map a temporary file; set TMPDIR to a local folder");
  return *std::move(mapping);
}

void describe_addressable(const Payload& payload, std::vector<std::string>& steps) {
  payload.describe(steps);
  if (payload.can_map() || payload.size() < kSmallestMapped) return;
  steps.push_back(
      fmt::format("set those {} bytes aside {}", payload.size(), place_for(payload.size())));
}

PayloadPtr quick_in_order(PayloadPtr payload) {
  if (!payload->access_pattern().slow_in_order) return payload;
  return std::make_shared<InOrderPayload>(std::move(payload));
}

}  // namespace tensorctl
