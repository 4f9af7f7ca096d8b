// Digests of a tensor's bytes, which must be fed in order.
#pragma once

#include "pipeline/payload.h"
#include "tensorctl/identity.h"

namespace tensorctl {

class Digester {
 public:
  virtual ~Digester() = default;
  virtual void add(Bytes bytes) = 0;
  // As bytes. Call it once.
  virtual std::string finish() = 0;
};

std::unique_ptr<Digester> digester(HashAlgorithm algorithm);

// For a row-major tensor. Bits of its last byte that no element has count as zero.
std::unique_ptr<Digester> digester_for(const Tensor& tensor, HashAlgorithm algorithm);

std::string hexadecimal(std::string_view bytes);

// The payload of a row-major tensor. Each pass hashes it with XXH3-128 as it goes, and ends by
// calling `on_digest`.
PayloadPtr digesting(const Tensor& tensor,
                     std::function<void(const std::string& digest)> on_digest);

}  // namespace tensorctl
