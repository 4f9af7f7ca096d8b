#include "pipeline/workspace.h"

#include <algorithm>
#include <new>

#include "core/checked.h"
#include "os/machine.h"

// AddressSanitizer is told which bytes of a chunk are handed out. Elsewhere these do nothing.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

namespace tensorctl {
namespace {

// Chunks come in steps of this, so that tasks of slightly different sizes share them.
constexpr int64_t kChunkStep = 256 << 10;

}  // namespace

MutableBytes Workspace::take(int64_t size) {
  const auto needed = static_cast<size_t>(round_up(size, kCacheLine));
  auto chunk = std::find_if(chunks_.begin(), chunks_.end(),
                            [&](const Chunk& c) { return c.size - c.used >= needed; });
  if (chunk == chunks_.end()) {
    // Idle chunks have proved too small. Dropping them keeps the total near one task's needs.
    std::erase_if(chunks_, [](const Chunk& c) { return c.used == 0; });
    const auto capacity = static_cast<size_t>(round_up(size + 1, kChunkStep));
    if (before_growth) before_growth(capacity);
    // Aligned by hand: glibc's aligned_alloc fragments the heap without bound if it is called
    // often.
    std::unique_ptr<uint8_t, Free> memory(
        static_cast<uint8_t*>(std::malloc(capacity + kCacheLine)));
    if (!memory) throw std::bad_alloc();
    uint8_t* start = memory.get() + (0 - reinterpret_cast<uintptr_t>(memory.get())) % kCacheLine;
    // A transpose writes all over a large buffer, which with small pages overruns the TLB.
    ask_for_huge_pages(start, capacity);
    ASAN_POISON_MEMORY_REGION(start, capacity);
    chunk = chunks_.insert(chunks_.end(), {std::move(memory), start, capacity});
  }
  const MutableBytes bytes(chunk->start + chunk->used, size);
  ASAN_UNPOISON_MEMORY_REGION(bytes.data(), bytes.size());
  chunk->used += needed;
  return bytes;
}

void Workspace::reset() {
  held_.reset();
  for (Chunk& chunk : chunks_) {
    ASAN_POISON_MEMORY_REGION(chunk.start, chunk.used);
    chunk.used = 0;
  }
}

size_t Workspace::capacity() const {
  size_t total = 0;
  for (const Chunk& chunk : chunks_) total += chunk.size;
  return total;
}

}  // namespace tensorctl
