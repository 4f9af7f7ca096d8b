// A pass over a range reads ahead in segments, several at once. Passes over neighbouring ranges
// form one sweep, which also runs on into the next ranges that payloads hold: so small tensors
// share a request, while those that were not selected are not fetched.
#include "store/remote/remote_file.h"

#include <algorithm>
#include <deque>
#include <list>
#include <mutex>
#include <set>

#include "tensorctl/remote.h"

namespace tensorctl {
namespace {

constexpr int64_t kShortestSegment = 512 << 10;
constexpr int64_t kLongestSegment = 4 << 20;
constexpr int64_t kMostAhead = 64 << 20;  // in all the files together
// Ranges that are this near are neighbours.
constexpr int64_t kWidestGap = 16 << 10;
// How far a sweep may run past what has been opened, beyond twice what it has been right about.
constexpr int64_t kFirstGuess = 1 << 20;
constexpr size_t kMostSweeps = 16;

struct Segment {
  const void* file;
  Range range;
  Download download;
  int64_t unread;
  int64_t last_used;  // by the clock below
};

// What has been read ahead. Its clock is the count of all bytes read.
struct SegmentCache {
  std::mutex mutex;  // also guards every file's sweeps and ranges
  std::list<std::shared_ptr<Segment>> segments;
  int64_t clock = 0;

  int64_t size() const {
    int64_t total = 0;
    for (const auto& segment : segments) total += segment->range.size;
    return total;
  }

  // Gaps and wrong guesses are never read to their ends.
  void drop_spent() {
    segments.remove_if([&](const std::shared_ptr<Segment>& segment) {
      const bool is_begun = segment->unread < segment->range.size;
      return segment->unread <= 0 ||
             clock - segment->last_used > (is_begun ? kMostAhead / 4 : kMostAhead * 4);
    });
  }
};

SegmentCache& segment_cache() {
  static SegmentCache& only = *new SegmentCache();  // files may outlive other static objects
  return only;
}

// Offsets in the file, in ascending order.
struct Sweep {
  int64_t start = 0;
  int64_t last_opened = 0;  // where its latest pass starts
  int64_t opened = 0;       // and ends
  int64_t wanted = 0;       // payloads hold the ranges up to here
  int64_t fetched = 0;
};

class RemoteFile final : public File {
 public:
  RemoteFile(std::shared_ptr<Resource> resource, int64_t size, std::string head)
      : resource_(std::move(resource)), size_(size), head_(std::move(head)) {}
  RemoteFile(const RemoteFile&) = delete;
  RemoteFile& operator=(const RemoteFile&) = delete;
  ~RemoteFile() override {
    const std::lock_guard lock(segment_cache().mutex);
    segment_cache().segments.remove_if([&](const auto& segment) { return segment->file == this; });
  }

  const std::string& name() const override { return resource_->name; }

  std::shared_ptr<const void> read(int64_t offset, MutableBytes into) const override {
    while (!into.empty()) {
      const int64_t count = read_some(offset, into);
      offset += count;
      into = into.subspan(count);
    }
    return nullptr;
  }

  std::shared_ptr<const void> hold_range(Range range) const override {
    const std::lock_guard lock(segment_cache().mutex);
    const auto place = held_.emplace(range.offset, range.end());
    return {this, [this, place, alive = shared_from_this()](const void*) {
              const std::lock_guard held(segment_cache().mutex);
              held_.erase(place);
            }};
  }

  Pass start_pass(Range range) const override {
    return [this, sweep = sweep_for(range)](int64_t offset, MutableBytes into) {
      read_ahead(*sweep, {offset, std::ssize(into)});
      read(offset, into);
    };
  }

 private:
  std::shared_ptr<Sweep> sweep_for(Range range) const {
    const std::lock_guard lock(segment_cache().mutex);
    const auto continued = std::ranges::find_if(sweeps_, [&](const std::shared_ptr<Sweep>& sweep) {
      return range.offset >= sweep->opened &&
             range.offset <= std::max(sweep->opened + kWidestGap, sweep->fetched);
    });
    std::shared_ptr<Sweep> sweep = continued != sweeps_.end()
                                       ? *continued
                                       : sweeps_.emplace_front(std::make_shared<Sweep>(Sweep{
                                             .start = range.offset, .fetched = range.offset}));
    if (sweeps_.size() > kMostSweeps) sweeps_.pop_back();
    sweep->last_opened = range.offset;
    sweep->opened = range.end();
    sweep->wanted = std::max(sweep->wanted, range.end());
    return sweep;
  }

  void read_ahead(Sweep& sweep, Range now) const {
    SegmentCache& cache = segment_cache();
    const std::lock_guard lock(cache.mutex);
    const int64_t guess = sweep.opened + kFirstGuess + 2 * (sweep.last_opened - sweep.start);
    const int64_t connections = remote_connections();
    const int64_t longest =
        std::clamp(kMostAhead / (2 * connections), kShortestSegment, kLongestSegment);
    const int64_t reach = now.end() + 2 * connections * longest;
    while (sweep.wanted < std::min(guess, reach)) {
      const auto next = held_.upper_bound({sweep.wanted, sweep.wanted});
      if (next == held_.end() || next->first > sweep.wanted + kWidestGap) break;
      sweep.wanted = next->second;
    }
    const int64_t end = std::min({sweep.wanted, guess, size_});
    const int64_t length =
        std::clamp((end - sweep.start) / connections + 1, kShortestSegment, longest);
    sweep.fetched = std::max(sweep.fetched, std::ssize(head_));
    cache.drop_spent();
    while (sweep.fetched < end) {
      const Range range{sweep.fetched, std::min(length, end - sweep.fetched)};
      // A guess that is short now will be longer after the next pass.
      const bool is_premature = range.end() > reach || (range.size < length && end < sweep.wanted);
      if (range.offset >= now.end() && (is_premature || cache.size() + range.size > kMostAhead))
        break;
      sweep.fetched = range.end();
      if (cache.size() + range.size > 2 * kMostAhead) continue;  // it is fetched as it is read
      cache.segments.push_back(std::make_shared<Segment>(
          Segment{this, range, Download(resource_, {Request::Kind::kRange, range}), range.size,
                  cache.clock}));
    }
  }

  int64_t read_some(int64_t offset, MutableBytes into) const {
    const auto copy = [&](const std::string& bytes, int64_t start) {
      return static_cast<int64_t>(
          bytes.copy(reinterpret_cast<char*>(into.data()), into.size(), offset - start));
    };
    if (offset < std::ssize(head_)) return copy(head_, 0);
    if (offset >= size_)
      throw Error(ErrorKind::kBadInput, "the data lies past the end of the file; it is damaged",
                  name());
    std::shared_ptr<Segment> found;
    int64_t end = std::min({size_, offset + std::ssize(into), offset + kLongestSegment});
    {
      SegmentCache& cache = segment_cache();
      const std::lock_guard lock(cache.mutex);
      for (const auto& segment : cache.segments) {
        if (segment->file != this || segment->range.end() <= offset) continue;
        if (segment->range.offset > offset) {
          end = std::min(end, segment->range.offset);
          continue;
        }
        found = segment;
        end = std::min(offset + std::ssize(into), segment->range.end());
        segment->unread -= end - offset;
        segment->last_used = cache.clock;
        break;
      }
      cache.clock += end - offset;
    }
    if (found) return copy(found->download.bytes(), found->range.offset);
    return copy(Download(resource_, {Request::Kind::kRange, {offset, end - offset}}).bytes(),
                offset);
  }

  std::shared_ptr<Resource> resource_;
  int64_t size_;
  std::string head_;
  mutable std::multiset<std::pair<int64_t, int64_t>> held_;  // starts and ends
  mutable std::deque<std::shared_ptr<Sweep>> sweeps_;        // the newest first
};

}  // namespace

std::shared_ptr<const File> remote_file(std::shared_ptr<Resource> resource, int64_t size,
                                        std::string head) {
  return std::make_shared<const RemoteFile>(std::move(resource), size, std::move(head));
}

}  // namespace tensorctl
