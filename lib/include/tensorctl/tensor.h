// A tensor is a small description (name, dtype, shape, layout, device) and a payload that produces
// its bytes on request.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/error.h"

namespace tensorctl {

// What a caller tells every function that moves bytes. The callbacks may run on any of the
// library's threads, and must be thread-safe.
struct Context {
  // 0: as many as the CPUs that the process may use. At most 32 run. Results never depend on it.
  int threads = 0;
  // Receives remarks that are not errors, as one printable line each.
  std::function<void(const std::string& note)> on_note;
  // Bytes done and in all, for the current pass over the data.
  std::function<void(std::int64_t done, std::int64_t total)> on_progress;
  // Once this is true, work stops at the next block with ErrorKind::kCancelled.
  const std::atomic<bool>* cancel = nullptr;
  // For the settings that notes name. If empty, they have the library's own names.
  Vocabulary vocabulary;
};

// The SIMD instruction set chosen for this CPU, such as "AVX2".
std::string simd_target();

enum class DTypeKind { kBool, kInteger, kFloat, kComplex, kBlockQuantized, kOpaque };

struct DTypeRow;

// An element type, as a cheap value. Get one from parse_dtype; the default is uint8.
class DType {
 public:
  DType();

  // The canonical name, such as "bfloat16".
  const std::string& name() const;
  DTypeKind kind() const;
  // The width of block() elements.
  std::int64_t bits() const;
  // 1, except for block-quantized types.
  std::int64_t block() const;
  // Whether single elements are numbers, as casts and scans need.
  bool has_values() const { return kind() <= DTypeKind::kComplex; }

  // For the library's own use, and no part of its interface.
  explicit DType(std::shared_ptr<const DTypeRow> row) : row_(std::move(row)) {}
  const DTypeRow& row() const { return *row_; }

  friend bool operator==(const DType& a, const DType& b);

 private:
  std::shared_ptr<const DTypeRow> row_;
};

// Takes canonical names in any letter case, a "torch." prefix, safetensors' names and short forms
// such as "bf16". Given `bits` (the width of `block` elements), any other name is an opaque
// dtype, and a known name must have that width.
DType parse_dtype(std::string_view name, std::optional<std::int64_t> bits = {},
                  std::int64_t block = 1);

// "bool", "integer", "float", "complex", "block-quantized" or "opaque".
std::string_view to_string(DTypeKind kind);

struct DTypeSummary {
  DType dtype;
  std::vector<std::string> aliases;
  // The lowest and highest finite values and the smallest positive one. Empty without values.
  std::string lowest, highest, smallest;
  bool has_infinity = false;
  bool has_nan = false;
};

// Every dtype that is known by name.
std::vector<DTypeSummary> list_dtypes();

// Extents, slowest axis first. The empty shape is a scalar.
using Shape = std::vector<std::int64_t>;

// The number of elements. Throws on a negative extent or on overflow.
std::int64_t element_count(const Shape& shape);

// "[2,3]", which is also JSON.
std::string to_string(const Shape& shape);

// Reads "2,3", "2x3", "[2, 3]" or "(2,)"; "" is a scalar. Negative numbers are kept.
Shape parse_shape(std::string_view text);

// A memory order, held as its canonical tag: "acdb", "aBcd8b". The default fits a scalar.
// docs/layouts.md explains the tags.
class Layout {
 public:
  Layout() = default;
  static Layout from_tag(std::string_view tag);
  static Layout row_major(std::size_t rank);
  static Layout column_major(std::size_t rank);
  // `order` lists the logical axes, slowest first.
  static Layout from_order(const std::vector<int>& order);

  const std::string& tag() const { return tag_; }
  // The tag's axes. A blocked tag of rank 4 also fits shapes of lower rank, which it reads as
  // padded on the left with ones.
  std::size_t rank() const;
  bool is_blocked() const { return rank() != tag_.size(); }
  bool is_row_major() const;

  friend bool operator==(const Layout&, const Layout&) = default;

 private:
  std::string tag_;
};

// The shape of the C array that holds `shape` in `layout`, padding included.
Shape physical_shape(const Shape& shape, const Layout& layout);

// In elements, one for each logical axis. A blocked layout has none.
std::optional<Shape> strides(const Shape& shape, const Layout& layout);

// A layout as users name it: "channels-last", "nChw8c", "acdb". It becomes a Layout once the
// rank is known.
class LayoutName {
 public:
  // Throws if `text` is no name, tag or word of axis letters.
  explicit LayoutName(std::string_view text);

  const std::string& text() const { return text_; }
  // Nothing if the name does not fit that rank.
  std::optional<Layout> for_rank(std::size_t rank) const;
  bool is_blocked() const;
  // The ranks that fit, in words: "rank 4 or 5".
  std::string ranks() const;
  // The logical axes of a word of axis letters ("nchw" for "NHWC"); otherwise empty.
  const std::string& axis_letters() const { return axis_letters_; }
  // The same, and also for the names that take the second axis for the channels.
  std::string axis_letters(std::size_t rank) const;
  // Width, height and depth in texels, for the texture layouts.
  std::optional<std::array<std::int64_t, 3>> texture_extents(const Shape& shape) const;

 private:
  std::string text_;
  std::string axis_letters_;
  int row_ = -1;  // in the table of names; -1 when fixed_ holds the answer
  Layout fixed_;
};

struct LayoutSummary {
  std::string name;
  std::vector<std::string> aliases;
  std::string meaning;
};

// Every layout that is known by name.
std::vector<LayoutSummary> list_layouts();

// A label that says where a tensor belongs. No device is ever touched.
struct Device {
  std::string type = "cpu";
  std::optional<int> index;

  friend bool operator==(const Device&, const Device&) = default;
};

// Reads "type" or "type:index".
Device parse_device(std::string_view text);
std::string to_string(const Device& device);

// Says that a tensor is only what one rank of a training run held of it.
struct RankPiece {
  // From `begin` up to `end`, on one axis of the whole.
  struct Span {
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  std::string checkpoint;               // its kind, in words: "a DTensor checkpoint"
  std::optional<Shape> global_shape;    // of the whole, if the file tells
  std::vector<std::string> placements;  // "Shard(0)", for each axis of the mesh
  // For each axis, the indices that the piece has, in its own order.
  std::vector<std::vector<Span>> held;
  std::string obstacle;  // why it cannot be joined with the others; empty if it can
};

struct Tensor;

// How a node of an ONNX graph, or a TFLite model, reads stored codes.
struct DeclaredScaling {
  // Names within the file. The scale's is empty if the node does not take it.
  std::string codes;
  std::string scale;
  std::string zero_point;  // may be empty
  std::int64_t axis = 1;   // that a vector of scales lies along; may be negative
  std::int64_t block = 0;  // elements of that axis that share a scale; 0 for a vector
  // Where the file keeps them with the codes. Each may be null.
  std::shared_ptr<const Tensor> own_scale;
  std::shared_ptr<const Tensor> own_zero_point;
};

struct StoredDelta;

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
  // The quantization scheme, where the file's structure declares one, and whether the tensor is a
  // companion in it and not the codes. Quantization also knows those that only names tell.
  std::string scheme;
  bool is_companion = false;
  std::optional<RankPiece> piece;
  // It lies in a part of a nested checkpoint that is for resuming, such as the optimizer's.
  bool is_training_state = false;
  // In a torch.distributed.checkpoint, the start of its name that is the way to its state dict:
  // "model.". Empty for a tensor of the top level, and absent in other formats.
  std::optional<std::string> state_dict;
  std::shared_ptr<const DeclaredScaling> scaling;  // for codes; may be null
  // Under ReadOptions::allows_dumps, nothing has said these of a headerless array.
  bool lacks_dtype = false;
  bool lacks_shape = false;
  std::string digest;                        // empty until record_digests() sets it
  std::shared_ptr<const StoredDelta> delta;  // for an entry of a delta; may be null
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
  // Gives the tensor a copy of its origin, for the caller to change at once.
  Origin& own_origin();
  // The payload's size, layout padding included.
  std::int64_t nbytes() const;
};

struct MetadataEntry {
  std::string key;
  std::string value;
  bool is_json = false;  // `value` is JSON text (a number, a list, ...), not a plain string

  friend bool operator==(const MetadataEntry&, const MetadataEntry&) = default;
};

struct MetadataType {
  // kOther is null, an object, or a list whose items may differ.
  enum class Kind {
    kString,
    kBool,
    kUint8,
    kInt8,
    kUint16,
    kInt16,
    kUint32,
    kInt32,
    kUint64,
    kInt64,
    kFloat32,
    kFloat64,
    kOther
  };
  Kind kind = Kind::kString;
  int depth = 0;  // 1 for a list of that kind, 2 for a list of lists

  friend bool operator==(const MetadataType&, const MetadataType&) = default;
};

struct CheckpointTree;
struct StoredHeader;

// What a file holds: ordered, uniquely named tensors and ordered metadata.
struct Bundle {
  std::vector<Tensor> tensors;
  std::vector<MetadataEntry> metadata;
  // safetensors can say "no entries" as well as say nothing, and its files come back byte for byte.
  bool declares_empty_metadata = false;
  // Those of its files that are nested checkpoints or models. Writing loses their structure, so a
  // Writer refuses to replace one of them.
  std::vector<std::string> flattened_files;
  // Files that its tensors read besides their own, such as for a scale.
  std::set<std::string> borrowed_files;
  // The file, if it is a checkpoint of one tensor that has no name and no container.
  std::string bare_file;
  // By key, where the file declares them, as GGUF does. Read them through tensorctl/metadata.h.
  std::map<std::string, MetadataType> metadata_types;
  // The structure of its one torch file, if that was read with ReadOptions::keeps_tree.
  std::shared_ptr<const CheckpointTree> tree;
  // What else it takes to write its first GGUF file again byte for byte. May be null.
  std::shared_ptr<const StoredHeader> stored_header;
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
