// A tensor is a small description and a payload that produces its bytes on request.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/context.h"
#include "tensorctl/dtype.h"
#include "tensorctl/layout.h"

namespace tensorctl {

// A label that says where a tensor belongs. No device is ever touched.
struct Device {
  std::string type = "cpu";
  std::optional<int> index;

  friend bool operator==(const Device&, const Device&) = default;
};

// Reads "type" or "type:index".
Device parse_device(std::string_view text);
std::string to_string(const Device& device);

// What a reader knows about where a tensor came from.
struct Origin {
  std::string file;
  // An earlier tensor of the file that has the very same elements.
  std::optional<std::string> alias_of;
  // Why there is no data. Empty for a readable tensor.
  std::string unreadable;
  // How the payload is compressed; empty if it is not. On a pipe, its size may be unknown.
  std::string codec;
  std::optional<std::int64_t> stored_bytes;
  // The file is a nested checkpoint or a model, whose structure is lost when tensors are written.
  bool flattened = false;
};

class Payload;

// Copies are cheap and share the payload.
struct Tensor {
  std::string name;
  DType dtype;
  Shape shape;  // logical: the same in every layout
  Layout layout;
  Device device;
  std::shared_ptr<const Payload> payload;  // nbytes() little-endian bytes; null if unreadable
  std::shared_ptr<const Origin> source;    // may be null: read it through origin()
  // Nobody chose the layout: it is how an array happened to be saved, like a Fortran-order npy.
  bool layout_is_incidental = false;

  const Origin& origin() const;
  // The payload's size, layout padding included.
  std::int64_t nbytes() const;
};

struct MetadataEntry {
  std::string key;
  std::string value;
  bool is_json = false;  // `value` is JSON text (a number, a list, ...), not a plain string

  friend bool operator==(const MetadataEntry&, const MetadataEntry&) = default;
};

// What a file holds: ordered, uniquely named tensors and ordered metadata.
struct Bundle {
  std::vector<Tensor> tensors;
  std::vector<MetadataEntry> metadata;
  // safetensors can say "no entries" as well as say nothing, and its files come back byte for byte.
  bool declares_empty_metadata = false;
};

// A tensor that owns a copy of `bytes`, which lie in `layout` (row-major if absent).
Tensor make_tensor(std::string name, DType dtype, Shape shape, std::span<const std::byte> bytes,
                   const std::optional<Layout>& layout = {});

// The whole payload, in the tensor's layout. This one call is not bounded in memory.
std::vector<std::byte> read_bytes(const Tensor& tensor, const Context& context = {});

// The same into the caller's memory, such as a staging buffer, which must have nbytes() bytes.
void read_into(const Tensor& tensor, std::span<std::byte> bytes, const Context& context = {});

// Read-only bytes that stay valid while `owner` lives.
struct MappedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

enum class Verify { kChecksum, kNothing };

// The payload in place, with no copy: processes that map one file share its pages. In a .tensor
// file the bytes are aligned to 64. Throws for a payload that is not stored as it is (a pipe, a
// cast). Touching the bytes after the file has shrunk raises SIGBUS.
MappedBytes map_bytes(const Tensor& tensor, Verify verify = Verify::kChecksum,
                      const Context& context = {});

// The steps that will produce the payload, first to last, in words for people.
std::vector<std::string> describe_plan(const Tensor& tensor);

}  // namespace tensorctl
