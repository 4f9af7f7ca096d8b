// A payload is an immutable recipe for some bytes: a range of a file, a stretch of a pipe, or a
// transform of another payload. Each pass over it has a Reader of its own.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/file.h"
#include "pipeline/workspace.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// Small enough that a block and what is made from it stay in a core's own cache.
inline constexpr int64_t kBlockBytes = 512 << 10;
// Below this, a copy costs less than making and removing a mapping.
inline constexpr int64_t kSmallestMapped = 32 << 10;

// Runs of one length, side by side in `bytes`, that belong at the payload offsets in `starts`.
// A block read in order is a single run; a tile is many.
struct Block {
  MutableBytes bytes;
  std::vector<int64_t> starts;

  int64_t run_size() const { return static_cast<int64_t>(bytes.size() / starts.size()); }
  MutableBytes run(size_t i) const { return bytes.subspan(i * run_size(), run_size()); }
};

// How a payload wants to be read.
struct AccessPattern {
  int64_t unit = 1;             // every cut between ranges is at a multiple of this
  int64_t block = kBlockBytes;  // the best size for a range; a multiple of `unit`
  int64_t tiles = 0;            // if not 0, Reader::read_tile is faster than reading in order
  int64_t run_unit = 1;         // the runs of tiles start and end at multiples of this
  bool slow_in_order = false;   // so much faster that a detour through a spool pays
  bool once = false;            // it comes from a pipe, and there is no second pass
  int64_t grain = 32 << 10;     // no Payload::part costs less than reading this much
};

// The parallel half of a read. The bytes lie in the workspace, and the caller may change them.
using Fetch = std::function<MutableBytes()>;

// Room for a whole payload.
struct CallerMemory {
  MutableBytes bytes;
  // The caller accepts SIGBUS if a file shrinks meanwhile, so a stage may map its input.
  bool may_map = false;

  MutableBytes at(Range range) const { return bytes.subspan(range.offset, range.size); }
  // Room in the workspace if the caller has given none.
  MutableBytes room_for(Range range, Workspace& workspace) const {
    return bytes.empty() ? workspace.take(range.size) : at(range);
  }
};

class Reader {
 public:
  virtual ~Reader() = default;

  // Called in a task's claim, for ranges that ascend from 0 without a gap. An empty payload gets
  // one empty range.
  virtual Fetch request(Range range, Workspace& workspace) = 0;

  // The same, for a caller that wants the bytes in `target`. A reader may put them there, and so
  // save a copy; the Fetch tells whether it did.
  virtual Fetch request_into(Range range, const CallerMemory& /*target*/, Workspace& workspace) {
    return request(range, workspace);
  }

  // Called in parallel, in place of request(), once for each of AccessPattern::tiles.
  virtual Block read_tile(int64_t index, Workspace& workspace);

  // In place of read_tile(), if the reader can put the tile where it belongs in `target`.
  virtual bool put_tile(int64_t /*index*/, const CallerMemory& /*target*/, Workspace&) {
    return false;
  }

  // Called once every byte has been fetched. Checksums are compared here.
  virtual void finish() {}
};

using PayloadPtr = std::shared_ptr<const Payload>;

class Payload {
 public:
  explicit Payload(int64_t size) : size_(size) {}
  virtual ~Payload() = default;

  int64_t size() const { return size_; }
  virtual AccessPattern access_pattern() const { return {}; }

  // Called in a task's claim. The payload and the context outlive the reader.
  virtual std::unique_ptr<Reader> open(const Context& context) const = 0;

  // A range that is not empty, at about the cost of that range. Null where all the bytes have to
  // be produced, as on a pipe; subrange() then reads through them. A checksum covers the whole, so
  // a part goes unverified.
  virtual PayloadPtr part(Range range) const;

  // Whether the bytes are stored as they are, where they can be mapped; see addressable().
  virtual bool can_map() const { return false; }
  // Nothing without can_map(), or if the filesystem refuses.
  virtual std::optional<Mapping> map(const Context& context, Verify verify) const;

  // Appends the steps that produce the bytes, first to last.
  virtual void describe(std::vector<std::string>& steps) const = 0;

 private:
  int64_t size_;
};

// `owner` keeps `bytes` alive.
PayloadPtr memory_payload(Bytes bytes, std::shared_ptr<const void> owner);
PayloadPtr memory_payload(std::string bytes);

PayloadPtr file_payload(std::shared_ptr<const File> file, Range range);

// Opens a payload that was made for this one pass, and keeps it alive meanwhile.
std::unique_ptr<Reader> owning_reader(PayloadPtr payload, const Context& context);

// A reader for payloads that need no claim step: `generate` fills each range from its offset alone.
using Generate = std::function<void(int64_t offset, MutableBytes out, Workspace& workspace)>;
std::unique_ptr<Reader> generating_reader(Generate generate);

}  // namespace tensorctl
