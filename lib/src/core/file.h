// A file that can be read at any offset, in whatever store it lies.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/bytes.h"

namespace tensorctl {

// Bytes in memory or in mapped pages.
struct Mapping {
  Bytes bytes;
  std::shared_ptr<const void> owner;
  std::function<void()> check_unchanged;  // may be empty
};

// Safe to use from several threads.
class File : public std::enable_shared_from_this<File> {
 public:
  virtual ~File() = default;

  virtual const std::string& name() const = 0;

  // Fills `into`, and throws if the file is no longer as it was when opened. The result, which may
  // be null, is what makes the next read quick for as long as the caller holds it.
  virtual std::shared_ptr<const void> read(int64_t offset, MutableBytes into) const = 0;

  virtual bool can_map() const { return false; }
  // Nothing without can_map(), or if the filesystem refuses.
  virtual std::optional<Mapping> map(Range /*range*/) const { return {}; }
};

}  // namespace tensorctl
