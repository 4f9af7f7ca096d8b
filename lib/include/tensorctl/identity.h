// Digests that do not depend on a model's format, shards, layouts or compression. docs/versions.md
// says how they are formed.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/model.h"

namespace tensorctl {

enum class HashAlgorithm { kXxh3, kSha256 };

// Of each tensor's logical, row-major bytes, in lower-case hexadecimal.
std::vector<std::string> hash_tensors(std::span<const Tensor> tensors,
                                      HashAlgorithm algorithm = HashAlgorithm::kXxh3,
                                      const Context& context = {});

// Sets Origin::digest, for GroupKey::kHash.
void record_digests(ModelBatch& batch, const Context& context = {});

struct Manifest {
  struct Entry {
    std::string name;
    // Both are empty in a manifest of plain lines.
    std::string dtype;
    std::string shape;
    std::string hash;
  };

  HashAlgorithm algorithm = HashAlgorithm::kXxh3;
  std::vector<Entry> entries;
  std::string whole;  // may be empty in one that was read
};

// The entries are in natural order. A folder's training state is left out, as it is from an output.
Manifest hash_model(ModelSource source, HashAlgorithm algorithm = HashAlgorithm::kXxh3,
                    const Context& context = {});

// A line for each entry, and one for the whole, which is named *.
std::string to_text(const Manifest& manifest, bool json);
// Reads either form.
Manifest parse_manifest(std::string_view text);

struct Mismatch {
  enum class Kind { kDiffers, kMissing, kExtra };
  std::string name;  // printable
  Kind kind = Kind::kDiffers;
};

// Of the manifest, only the names that the source selects count.
std::vector<Mismatch> check_manifest(const ModelSource& source, const Manifest& expected,
                                     const Context& context = {});

}  // namespace tensorctl
