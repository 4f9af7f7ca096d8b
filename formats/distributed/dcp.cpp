// torch.distributed.checkpoint. Its .metadata is a pickle that lists each tensor's chunks, and
// where each lies in a .distcp file, as a whole torch.save of its own.
#include <algorithm>
#include <map>

#include "common/reading.h"
#include "containers/zstd/frames.h"
#include "core/checked.h"
#include "core/limits.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "distributed/checkpoints.h"
#include "folders/training_state.h"
#include "ops/gather/assemble.h"
#include "pipeline/ranges.h"
#include "store/store.h"
#include "tensorctl/transform.h"
#include "torch/plain_values.h"
#include "torch/storage.h"
#include "torch/torch.h"

namespace tensorctl {
namespace {

struct DcpItem {
  std::shared_ptr<const Source> file;
  Range range;
  bool compressed = false;
};

Bundle read_item(const DcpItem& item, const std::string& name, const Context& context) {
  return with_error_context(item.file->name(), name, [&] {
    std::unique_ptr<Source> source = item.file->window(item.range);
    if (item.compressed) source = decompressing_source(std::move(source));
    ZipArchive archive(*source);
    if (!holds_checkpoint(archive))
      fail(ErrorKind::kBadInput, "its item is not what torch.save writes");
    const ReadOptions options;
    Reading reading{*source, options, context,
                    std::make_shared<Origin>(Origin{.file = item.file->name()}), name};
    return read_checkpoint(archive, reading, name);
  });
}

// The item is opened only when it is read, for a large checkpoint has hundreds of thousands.
PayloadPtr chunk_payload(const DcpItem& item, const Tensor& described) {
  const auto find = [item, described](const Context& context) {
    const std::vector<Tensor> found = read_item(item, described.name, context).tensors;
    if (found.size() == 1 && found[0].dtype == described.dtype &&
        found[0].shape == described.shape) {
      return payload_of(logical(found[0]));
    }
    throw Error(ErrorKind::kBadInput,
                fmt::format("its item at byte {} is not the {} {} that .metadata lists; the files "
                            "are from different saves",
                            item.range.offset, described.dtype.name(), to_string(described.shape)),
                item.file->name(), described.name);
  };
  return deferred(
      checked_nbytes(described),
      fmt::format("read the chunk at byte {} of {}{}", item.range.offset, item.file->name(),
                  item.compressed ? ", through zstd and a spool" : ""),
      find);
}

class DcpReader {
 public:
  DcpReader(std::string folder, const Context& context)
      : folder_(std::move(folder)), context_(context) {}

  void add_metadata(const std::string& path) {
    const Pickle pickle(*open_source(path));
    const Value entries = pickle.root().attribute("state_dict_metadata");
    if (!entries.is(Value::Kind::kDict)) fail_damaged_pickle("it has no state_dict_metadata");
    const Value stored = pickle.root().attribute("storage_data");
    std::map<std::pair<std::string, Shape>, DcpItem> items;
    for (size_t i = 0; i + 1 < stored.size(); i += 2) {
      const Value offset = stored[i].attribute("offset");
      items[{name_in(stored[i].attribute("fqn")),
             offset.is(Value::Kind::kNone) ? Shape{} : integers_of(offset)}] =
          item_of(stored[i + 1], path);
    }
    for (size_t i = 0; i < entries.size(); i += 2) {
      const std::string name = name_in(entries[i]);
      validating(name, [&] { add_entry(name, entries[i + 1], items); });
    }
    const Value paths = pickle.root().attribute("planner_data");
    for (size_t i = 0; paths.is(Value::Kind::kDict) && i < paths.size(); i += 2) {
      const auto found = entries_.find(std::string(paths[i].text()));
      if (found != entries_.end()) read_path(paths[i + 1], found->first, found->second.origin);
    }
  }

  Bundle finish() {
    std::vector<Bundle> parts(1);
    for (auto& [name, entry] : entries_) {
      entry.origin.file = folder_;
      entry.whole.name = name;
      entry.whole.source = std::make_shared<Origin>(entry.origin);
      if (entry.value) {
        parts.push_back(plain_item(*entry.value, entry.whole));
      } else if (entry.whole.dtype.bits() == 0 || entry.whole.dtype.name().ends_with("_x2")) {
        entry.whole.layout = Layout::row_major(entry.whole.shape.size());
        mark_unreadable(entry.whole, "pieces of " + entry.whole.dtype.name() + " cannot be joined");
        parts[0].tensors.push_back(std::move(entry.whole));
      } else {
        parts[0].tensors.push_back(assembled(std::move(entry.whole), std::move(entry.chunks)));
      }
    }
    return merge(std::move(parts));
  }

 private:
  struct Entry {
    Tensor whole;
    Origin origin{.state_dict = ""};
    std::vector<Chunk> chunks;
    std::optional<DcpItem> value;  // for an entry that is no tensor
  };

  // Shared texts could otherwise unfold without end.
  std::string name_in(Value text) {
    check_header_size(name_bytes_ += text.text().size());
    if (!text.is_text()) fail_damaged_pickle("a name is expected");
    return std::string(text.text());
  }

  DcpItem item_of(Value info, const std::string& metadata_path) {
    const std::string path = path_beside(metadata_path, info.attribute("relative_path").text());
    std::shared_ptr<const Source>& file = files_[path];
    if (!file) {
      if (input_kind(path) != PathKind::kFile) {
        const std::string name = name_of(path);
        fail_missing_rank(
            path,
            parse_integer(name.substr(std::min<size_t>(2, name.size()), name.find('_', 2) - 2))
                .value_or(0),
            "torch.distributed.checkpoint (DCP)");
      }
      const std::unique_ptr<Source> opened = open_source(path)->seekable_rest();
      file = opened->window({0, opened->size().value()});
    }
    const Range range{info.attribute("offset").integer(), info.attribute("length").integer()};
    if (range.offset < 0 || range.size < 0)
      fail_damaged_pickle("an item has a negative offset or length");
    if (checked_add(range.offset, range.size) > file->size()) {
      with_error_context(path, {},
                         [&] { fail_truncated("an item", range.end(), file->size().value()); });
    }
    const Value transforms = info.attribute("transform_descriptors");
    for (size_t i = 0; i < transforms.size(); ++i) {
      if (i == 0 && transforms[i].text() == "stream.zstd/1") continue;
      fail(ErrorKind::kUnsupported,
           "its items went through the extension {}, which is not known; save the checkpoint "
           "without it",
           quote(transforms[i].text()));
    }
    return {file, range, transforms.size() > 0};
  }

  void add_entry(const std::string& name, Value metadata,
                 const std::map<std::pair<std::string, Shape>, DcpItem>& items) {
    const auto [place, is_new] = entries_.try_emplace(name);
    check_tensor_count(entries_.size());
    Entry& entry = place->second;
    if (class_name(metadata.callee()) == "BytesStorageMetadata") {
      const auto item = items.find({name, {}});
      if (item == items.end()) fail_damaged_pickle("a value is stored nowhere");
      if (!entry.value) entry.value = item->second;  // the first rank's, as for a tensor
      return;
    }
    const Value properties = metadata.attribute("properties");
    const Tensor whole{.name = name,
                       .dtype = torch_dtype(properties.state().is(Value::Kind::kTuple)
                                                ? properties.state()[0]
                                                : properties.attribute("dtype")),
                       .shape = integers_of(metadata.attribute("size"))};
    element_count(whole.shape);  // refuses a negative extent
    if (!is_new && (whole.dtype != entry.whole.dtype || whole.shape != entry.whole.shape)) {
      fail(ErrorKind::kBadInput,
           "the ranks disagree on its dtype or shape; their files are from different saves");
    }
    entry.whole = whole;
    const Value chunks = metadata.attribute("chunks");
    for (size_t i = 0; i < chunks.size() && whole.dtype.bits() > 0; ++i) {
      if (++chunks_ > kMostChunks)
        fail(ErrorKind::kLimit, "the checkpoint has more chunks than the limit of {}", kMostChunks);
      Chunk chunk{integers_of(chunks[i].attribute("offsets")), whole};
      chunk.tensor.shape = integers_of(chunks[i].attribute("sizes"));
      chunk.tensor.layout = Layout::row_major(chunk.tensor.shape.size());
      // One that is stored nowhere leaves a gap, unless another rank's metadata has it.
      const auto item = items.find({name, chunk.offsets});
      if (item == items.end()) continue;
      // What torch.save writes is longer than the values.
      if (!item->second.compressed && item->second.range.size == checked_nbytes(chunk.tensor)) {
        fail(ErrorKind::kUnsupported,
             "it was saved with serialization_format=SAFETENSORS, which torch cannot load either; "
             "save it without that, or with HuggingFaceStorageWriter");
      }
      chunk.tensor.payload = chunk_payload(item->second, chunk.tensor);
      chunk.tensor.own_origin().file = item->second.file->name();
      entry.chunks.push_back(std::move(chunk));
    }
  }

  // The keys that lead to an entry. Only here can their dots be told from those within a key.
  static void read_path(Value keys, const std::string& name, Origin& origin) {
    if (keys.size() < 2) return;
    const std::string last = key_text(keys[keys.size() - 1]);
    if (name.ends_with(last)) origin.state_dict = name.substr(0, name.size() - last.size());
    origin.is_training_state = names_training_state(key_text(keys[0])) ||
                               (keys.size() > 2 && names_training_state(key_text(keys[1])));
  }

  Bundle plain_item(const DcpItem& item, Tensor entry) const {
    try {
      Bundle found = read_item(item, entry.name, context_);
      for (Tensor& tensor : found.tensors) tensor.source = entry.source;
      return {std::move(found.tensors), std::move(found.metadata)};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
      mark_unreadable(entry, "an item of bytes: " + error.cause());
      return {{std::move(entry)}};
    }
  }

  static constexpr size_t kMostChunks = 4 * kMaxTensors;

  std::string folder_;
  const Context& context_;
  std::map<std::string, Entry, decltype(&natural_less)> entries_{natural_less};
  std::map<std::string, std::shared_ptr<const Source>> files_;
  size_t chunks_ = 0;
  size_t name_bytes_ = 0;
};

}  // namespace

Bundle join_dcp(const std::string& folder, std::vector<std::string> metadata_files,
                const Context& context) {
  if (metadata_files.empty()) {
    fail(ErrorKind::kBadInput,
         "this torch.distributed.checkpoint (DCP) has no .metadata, so its save never finished, or "
         "a copy left out that hidden file; copy the whole folder");
  }
  if (metadata_files.size() > 1 && std::ranges::count(metadata_files, ".metadata") > 0) {
    note(context,
         "{}: its __N.metadata files are of another save than .metadata, and are ignored as torch "
         "ignores them; if they are the newer, delete .metadata",
         folder);
    metadata_files = {".metadata"};
  }
  DcpReader reader(folder, context);
  for (const std::string& name : metadata_files) {
    with_error_context(folder + name, {}, [&] { reader.add_metadata(folder + name); });
  }
  return reader.finish();
}

}  // namespace tensorctl
