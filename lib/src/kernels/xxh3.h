// XXH3-128, compiled from xxHash's header, since Debian's shared library has no AVX2.
#pragma once

#include <memory>
#include <string>

#include "core/bytes.h"

namespace tensorctl {

class Xxh3 {
 public:
  Xxh3();

  void add(Bytes bytes);
  // 16 bytes, in xxHash's canonical order.
  std::string digest() const;

 private:
  std::shared_ptr<void> state_;
};

}  // namespace tensorctl
