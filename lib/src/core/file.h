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
  // Set where the pages are this mapping's own, so that writes to them reach nobody else.
  std::function<void()> make_writable;
};

// Safe to use from several threads.
class File : public std::enable_shared_from_this<File> {
 public:
  virtual ~File() = default;

  virtual const std::string& name() const = 0;

  // Fills `into`, and throws if the file is no longer as it was when opened. The result, which may
  // be null, is what makes the next read quick for as long as the caller holds it.
  virtual std::shared_ptr<const void> read(int64_t offset, MutableBytes into) const = 0;

  // A file that is far away reads ahead, but only where bytes are wanted. While the result lives,
  // a payload has this range.
  virtual std::shared_ptr<const void> hold_range(Range /*range*/) const { return nullptr; }
  // For a pass over the range, in place of read(). Empty where that is no quicker.
  using Pass = std::function<void(int64_t offset, MutableBytes into)>;
  virtual Pass start_pass(Range /*range*/) const { return {}; }

  virtual bool can_map() const { return false; }
  // Nothing without can_map(), or if the filesystem refuses.
  virtual std::optional<Mapping> map(Range /*range*/) const { return {}; }
};

}  // namespace tensorctl
