// Scratch memory for one task. Fresh pages cost more than the work done on them, so the executor
// hands the same workspaces out again and again.
#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <vector>

#include "core/bytes.h"

namespace tensorctl {

class Workspace {
 public:
  // Uninitialised, aligned to a cache line, and valid until reset().
  MutableBytes take(int64_t size);

  // Keeps one resource, such as an open file, alive for the task's next block.
  void hold(std::shared_ptr<const void> resource) { held_ = std::move(resource); }

  void reset();
  size_t capacity() const;

  // Hears how many bytes are about to be allocated, and may wait for room. May be empty.
  std::function<void(size_t bytes)> before_growth;

 private:
  struct Free {
    void operator()(uint8_t* memory) const { std::free(memory); }
  };
  struct Chunk {
    std::unique_ptr<uint8_t, Free> memory;
    uint8_t* start = nullptr;
    size_t size = 0;
    size_t used = 0;
  };
  std::vector<Chunk> chunks_;
  std::shared_ptr<const void> held_;
};

}  // namespace tensorctl
