// Reading and writing tensor files, pipes and model folders. The path "-" is standard input or
// output.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/error.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

enum class Endian { kLittle, kBig };

struct ReadOptions {
  std::string format;  // recognised from the content and the name if empty

  // These describe a headerless array as it is stored; `dtype` also names the type of an npy
  // void array. Where a file's own header contradicts one of them, that is an error.
  std::optional<DType> dtype;
  std::optional<Shape> shape;  // one -1 allowed
  std::optional<std::int64_t> offset;
  std::optional<Endian> endian;

  // For a headerless array that has no `shape`. Without either, the array is flat.
  std::optional<Shape> default_shape;

  // Allows a strided view that is larger than both 1 GiB and 1,024 times its storage.
  bool expand = false;

  // The tensors come without payloads, so no pipe is ever spooled for their sake.
  bool headers_only = false;

  // A checksum covers a whole torch storage, so a view of a part of one is not verified. With this,
  // reading the first such view verifies all of the storage.
  bool verify_storages = false;

  // A note names the files of a folder that are not read.
  bool notes_unread_files = false;

  // For finding faults. A shard that its index does not name is listed with a fault, and a shard
  // keeps its copies of tensors that the index places elsewhere. Otherwise both are left out.
  bool keeps_leftovers = false;

  // Joins a folder's files of DTensors or of DeepSpeed ZeRO, one a rank, into the whole model.
  bool consolidate = false;

  // Leaves out a folder's training state, and any second copy of its weights, with a note.
  bool model_only = false;

  // With `model_only`: the result is to be a model folder. Weights that are loaded by themselves,
  // such as an adapter beside its base, are left for copying. A folder that holds no model is an
  // error.
  bool for_model_folder = false;

  // Lifts `model_only`. With `notes_unread_files`, those that can be read are then read.
  bool all_files = false;

  // With `headers_only`, the tensors that this accepts have payloads all the same. May be empty.
  std::function<bool(const Tensor& tensor)> keeps_payload;

  // Needed for WriteOptions::keeps_nesting.
  bool keeps_tree = false;

  // A tensor that an index promises and its shard lacks is an error only if this, which runs on
  // any thread, accepts its name. If empty, it always is.
  std::function<bool(const std::string& name)> is_selected;

  // A headerless array needs no `dtype`: it comes as bytes, and Origin says what is not known of
  // it.
  bool allows_dumps = false;
};

struct InputFile {
  std::string path;
  std::string relative;               // its path within the folder that was named, or its own name
  std::string prefix;                 // leads its tensors' names: "unet/"
  std::vector<std::string> promised;  // the tensors that a shard index places in it
  std::optional<Error> fault;         // such as a missing shard; thrown when it is opened
  std::string index;  // the name of the shard index that brought it in, in the folder `prefix`
  // Whether that index places a name in any shard. May be empty.
  std::function<bool(const std::string& name)> is_indexed;
  // Set for a distributed checkpoint, whose `path` is its folder. It gives the whole tensors.
  std::function<Bundle(const ReadOptions& options, const Context& context)> join;
};

// The files that a path stands for: a folder's, in natural order; the shards of an index or of a
// split GGUF; otherwise just itself. docs/formats.md has the rules.
std::vector<InputFile> find_inputs(const std::string& path, const ReadOptions& options = {},
                                   const Context& context = {});

// Only headers are read here. A payload reopens its file by the same path when it is read, and
// fails if the file has changed.
class Input {
 public:
  explicit Input(const std::string& path, ReadOptions options = {}, Context context = {});
  explicit Input(InputFile file, ReadOptions options = {}, Context context = {});
  Input(Input&&) noexcept;
  Input& operator=(Input&&) noexcept;
  ~Input();

  // A file is one part, even if it is several concatenated. A pipe's later parts come only after
  // its earlier data, so asking for the next part spools the payloads that are still held and
  // unread, and throws if the pipe ends early. A pipe's payloads can be read only once.
  std::optional<Bundle> next_part();

  // Whether next_part() still has anything to read or to check.
  bool is_open() const;
  // Whether the format allows another part after the last one returned.
  bool may_continue() const;
  // Known once a part has been read.
  std::string format() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

struct OpenedInput {
  std::optional<Error> error;  // if set, the rest is empty
  std::string format;
  Bundle first_part;
  std::optional<Input> rest;  // only for a pipe that is the last file
};

// Reads the headers in parallel, and calls `visit` for each file in order. A pipe that comes before
// another file is spooled to its end, since all its parts come before that file's.
void open_inputs(std::span<const InputFile> files, const ReadOptions& options,
                 const std::function<void(std::size_t index, OpenedInput& opened)>& visit,
                 const Context& context = {});

// A text file as UTF-8, with \n for line ends and no byte order mark. At most 100 MB.
std::string read_text_file(const std::string& path);

// All the parts of all the files that a path stands for.
Bundle load(const std::string& path, const ReadOptions& options = {}, const Context& context = {});
// The same for some of the files that find_inputs() gives.
Bundle load_inputs(std::span<const InputFile> files, const ReadOptions& options = {},
                   const Context& context = {});

// Keeps the order. A repeated name is an error, and the first value of a metadata key wins.
Bundle merge(std::vector<Bundle> bundles);

// One of `count` runs that write a folder together. It takes the shards whose number is `number`
// modulo `count`; both start at 1.
struct Share {
  std::int64_t number = 1;
  std::int64_t count = 1;
};

// Reads "5GB" and "1.5 mb" (powers of 1,000), "2GiB" (of 1,024) or a plain number of bytes.
std::int64_t parse_size(std::string_view text);

// A Hugging Face model folder; docs/checkpoints.md has the rules.
struct ModelFolderOptions {
  // Of tensor data. Without it, there is one model.safetensors.
  std::optional<std::int64_t> max_shard_bytes;
  // The inputs' paths. From each that is a folder or a shard index, the files that hold no tensors
  // are copied.
  std::vector<std::string> sources;
  // The value of "format" in every shard's metadata.
  std::string framework = "pt";
  // Without it, the folder must be absent or empty, and appears whole on Writer::commit(). With
  // it, each file appears as soon as it is complete, and WriteOptions::force replaces others'.
  std::optional<Share> share;
  // What was done to the tensors, for config.json to follow.
  std::optional<DType> cast_to;
  bool dequantized = false;
  bool quantized = false;
  // Also copies the files that only training needs, such as trainer_state.json.
  bool all_files = false;
  // The head is no longer the input embedding, so config.json must not tie them.
  bool untied = false;
  // A model folder, local or remote, for weights that come without a config or a tokenizer. Its
  // files that hold no weights are copied and edited as a source's are, and win over those.
  std::optional<std::string> config_from;
};

// Files that take effect together or not at all, such as a model's shards and their index. Until
// commit() they lie in a hidden folder beside their places.
class Transaction {
 public:
  Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  // The file is to be removed, if it exists.
  void remove(const std::string& path);

  // If it throws, every file is as it was.
  void commit();

  // For the library's own use, and no part of its interface.
  class State;
  State& state() { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

struct WriteOptions {
  std::string format;         // from the extension if empty; "tensor" for a stream without one
  bool force = false;         // replace an existing file
  bool sidecar = false;       // describe raw output in PATH.json
  bool dry_run = false;       // check everything, and write nothing
  bool make_folders = false;  // create the folders above the file
  bool compress = false;
  std::optional<int> level;                        // of compression
  std::optional<ModelFolderOptions> model_folder;  // if set, the path names a folder
  // If set, the file appears only when this is committed, after the Writer.
  std::shared_ptr<Transaction> transaction;
  // The caller also replaces the index that names this shard, so it need not fit the old one.
  bool rewrites_index = false;
  // A torch file gets the tree of Bundle::tree, with the bundle's tensors and metadata in their
  // places. What the bundle no longer has is removed from it.
  bool keeps_nesting = false;
};

// A file appears, whole, only on commit(). A stream gets its last byte only then.
class Writer {
 public:
  // Refuses at once a path that could not be written.
  explicit Writer(const std::string& path, WriteOptions options = {}, Context context = {});
  Writer(Writer&&) noexcept;
  Writer& operator=(Writer&&) noexcept;
  ~Writer();

  std::string format() const;
  bool records_layout() const;

  // The tensor in the layout in which it will be written: logical, unless the format records
  // layouts. write() does this itself, but doing it before a cast saves a pass.
  Tensor arranged(const Tensor& tensor);

  // describe_plan() of an arranged tensor, with any step that this output adds.
  std::vector<std::string> plan(const Tensor& tensor) const;

  // Throws where write() would refuse the part before writing it. A part without tensors fits any
  // format here, since the caller may yet add some.
  void check(const Bundle& part) const;

  // Only .tensor takes more than one part.
  void write(Bundle part);
  void commit();

 private:
  class State;
  std::unique_ptr<State> state_;
};

void save(const std::string& path, Bundle bundle, const WriteOptions& options = {},
          const Context& context = {});

// Here and in the next two, names are paths within a model folder.
struct Shard {
  std::string name;
  std::vector<Tensor> tensors;
};

struct CopiedFile {
  std::string name;
  std::string from;                    // empty for one that is new, such as a subfolder's index
  std::optional<std::string> content;  // in place of the bytes of `from`
};

struct ModelFolderPlan {
  std::vector<Shard> shards;
  std::string index;  // its name; empty if there is none
  std::vector<CopiedFile> copies;
};

// The files of the whole folder, whatever ModelFolderOptions::share says. No payload is read.
ModelFolderPlan plan_model_folder(std::vector<Tensor> tensors, const ModelFolderOptions& options,
                                  const Context& context = {});

// Those that one of several runs writes. The first has the index and the copies.
ModelFolderPlan share_of(ModelFolderPlan plan, const Share& share);

// Writes the index of shards that lie beside it. Of the options, `force`, `dry_run` and
// `transaction` count.
void save_shard_index(const std::string& path, std::span<const Shard> shards,
                      const WriteOptions& options = {});

// What the files of a set named NAME-00001-of-00003 have in common; nothing for any other path.
std::optional<std::string> shard_set_of(const std::string& path);

// Whether writing to `output` would replace the file `input`.
bool would_replace(const std::string& output, const std::string& input);

struct FormatSummary {
  std::string name;
  std::vector<std::string> extensions;
  std::string summary;
  bool writable = false;
  bool compresses = false;
  bool many_tensors = false;
  bool keeps_layout = false;
  bool keeps_device = false;
  bool keeps_metadata = false;
  bool readable = true;
};

std::vector<FormatSummary> list_formats();

// The format is named as for WriteOptions::format. Throws for an unknown one.
FormatSummary format_summary(const std::string& name);

// `path` with an extension of the format in place of any other format's.
std::string path_for_format(const std::string& path, const std::string& format);

// The extents that share a scale, if the config.json in the folder of the file at `path` gives one.
std::optional<Shape> configured_block_size(const std::string& path);

// For a signal handler, in which it is safe: removes the temporary files of unfinished outputs.
// The library installs no handler of its own.
void remove_unfinished_outputs() noexcept;

}  // namespace tensorctl
