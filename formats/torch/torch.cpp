// The two containers: a zip archive, and the legacy sequence of pickles and storages.
#include "torch/torch.h"

#include <unordered_map>
#include <unordered_set>

#include "common/metadata.h"
#include "common/reading.h"
#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/limits.h"
#include "core/strings.h"
#include "ops/gather/gather.h"
#include "pipeline/spool.h"
#include "torch/flatten.h"
#include "torch/writer.h"

namespace tensorctl {
namespace {

constexpr std::string_view kMagicLong = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view kMagicText = "L119547037146038801333356L";

// Protocols 4 and 5 put a frame's header before the magic number, and protocol 1 writes it as text.
bool is_legacy(std::string_view head) {
  const size_t at = head.find(kMagicLong);
  return head.starts_with(kMagicText) || (head.starts_with('\x80') && (at == 2 || at == 11));
}

// The archive's one folder, with its slash.
std::optional<std::string> checkpoint_folder(const ZipArchive& archive) {
  for (const ZipMember& member : archive.members()) {
    const size_t slash = member.name.find('/');
    if (slash != std::string::npos && member.name.substr(slash) == "/data.pkl") {
      return member.name.substr(0, slash + 1);
    }
  }
  return {};
}

std::string read_small_member(ZipArchive& archive, const ZipMember& member,
                              const Context& context) {
  check_header_size(member.size);
  const Mapping bytes = addressable(context, archive.payload(member), Verify::kChecksum);
  return std::string(text_of(bytes.bytes));
}

PayloadPtr storage_bytes(ZipArchive& archive, const std::string& name, const Storage& storage,
                         Range range, bool verify) {
  const ZipMember* member = archive.find(name);
  if (member == nullptr || member->size < storage.bytes) {
    fail(ErrorKind::kBadInput,
         "its storage needs {} bytes, but the zip member {} {}; the file is damaged", storage.bytes,
         quote(name), member == nullptr ? "is missing" : fmt::format("has {}", member->size));
  }
  if (range.size == member->size) return archive.payload(*member);
  if (member->is_stored() && !verify) return archive.payload(*member, range);
  return gather(archive.payload(*member), strided_addressing(range.offset, {1}),
                geometry_of({range.size}, Layout::row_major(1)), 1, Verify::kChecksum);
}

// Reads NAME.pkl, whose storages are in the folder NAME.
Bundle read_pickle_member(ZipArchive& archive, const std::string& stem, bool big_endian,
                          const std::string& root_name, const Reading& reading) {
  const ZipMember& member = *archive.find(stem + ".pkl");
  check_header_size(member.size);
  // A damaged name or shape would otherwise go unnoticed.
  addressable(reading.context, archive.payload(member), Verify::kChecksum);
  const auto pickle = std::make_shared<const Pickle>(*archive.open(member));
  std::unordered_set<std::string> verified;
  const auto bytes = [&](const Storage& storage, Range range) {
    const bool verify =
        reading.options.verify_storages && range.size > 0 && verified.insert(storage.key).second;
    return storage_bytes(archive, stem + "/" + storage.key, storage, range, verify);
  };
  return flatten_checkpoint(pickle, {bytes, big_endian}, reading, root_name);
}

// Each storage is a count of elements and then its bytes, in the order of the last pickle. Only
// the persistent ids tell how wide the elements are.
std::unordered_map<std::string, Range> locate_storages(Source& source, const Pickle& pickle) {
  std::unordered_map<std::string, int64_t> widths;
  for (uint32_t id = 0; id < pickle.node_count(); ++id) {
    const Value value(pickle, id);
    if (!value.is(Value::Kind::kPersistentId)) continue;
    if (const auto storage = storage_named(value)) {
      widths.try_emplace(storage->key, storage->dtype.row().width());
    }
  }
  const Pickle keys(source);
  std::unordered_map<std::string, Range> ranges;
  for (size_t i = 0; i < keys.root().size(); ++i) {
    const auto width = widths.find(std::string(keys.root()[i].text()));
    const auto count = load<int64_t>(source.read(8, "a storage's size").data());
    if (width == widths.end() || count < 0) {
      fail_damaged_pickle("it lists a storage that it never describes");
    }
    const Range range{source.position(), checked_mul(count, width->second)};
    source.skip(range.size);
    ranges.emplace(width->first, range);
  }
  return ranges;
}

Bundle read_legacy(Reading& reading) {
  const std::unique_ptr<Source> source = reading.source.seekable_rest();
  // The magic number, a version, and facts about the writer that torch itself ignores.
  for (int i = 0; i < 3; ++i) Pickle{*source}.root();
  const auto pickle = std::make_shared<const Pickle>(*source);
  const auto ranges = locate_storages(*source, *pickle);
  refuse_second_file(source->peek(kHeadBytes));
  const auto bytes = [&](const Storage& storage, Range range) {
    const auto found = ranges.find(storage.key);
    if (found == ranges.end() || found->second.size < storage.bytes) {
      fail_damaged_pickle("a storage is missing, or smaller than it says");
    }
    source->seek(found->second.offset + range.offset);
    return source->take(range.size, storage.key);
  };
  return flatten_checkpoint(pickle, {bytes}, reading);
}

Bundle read(Reading& reading) {
  reading.trailing = TrailingData::kAnything;
  const std::string_view head = reading.source.peek(kHeadBytes);
  if (is_legacy(head)) return read_legacy(reading);
  if (starts_like_zip(head)) {
    ZipArchive archive(reading.source);
    if (holds_checkpoint(archive)) return read_checkpoint(archive, reading);
  }
  fail(ErrorKind::kBadInput,
       "this is not what torch.save writes, unless it is truncated, a plain pickle or torch's "
       "earliest tar format; load it in Python and torch.save it, or name its format with "
       "`ReadOptions::format`");
}

}  // namespace

bool holds_checkpoint(const ZipArchive& archive) { return checkpoint_folder(archive).has_value(); }

Bundle read_checkpoint(ZipArchive& archive, Reading& reading, const std::string& root_name) {
  reading.format = &kTorchFormat;
  const std::string folder = checkpoint_folder(archive).value();
  const ZipMember* order = archive.find(folder + "byteorder");
  const bool big = order != nullptr && read_small_member(archive, *order, reading.context) == "big";
  reading.endian = big ? Endian::kBig : Endian::kLittle;

  std::vector<Bundle> parts(1);
  if (const ZipMember* extra = archive.find(folder + std::string(kMetadataMember))) {
    const JsonDocument metadata(read_small_member(archive, *extra, reading.context),
                                "the metadata");
    parts[0].metadata = read_metadata(metadata.root());
  }
  parts.push_back(read_pickle_member(archive, folder + "data", big, root_name, reading));
  // A frozen TorchScript module keeps its weights here.
  if (archive.find(folder + "constants.pkl") != nullptr) {
    parts.push_back(read_pickle_member(archive, folder + "constants", big, "constants", reading));
    parts.back().metadata.clear();
    for (Bundle& part : parts) part.tree.reset();  // the module's code would not go along
  }
  return merge(std::move(parts));
}

const Format kTorchFormat = {
    .name = "torch",
    .extensions = ".pt .pth .ckpt",
    .summary = "PyTorch checkpoints, read without running any code",
    .recognise = is_legacy,
    .read = read,
    .write = write_checkpoint,
    .holds = torch_holds,
    .check = check_for_torch,
    .many_tensors = true,
    .keeps_device = true,
    .keeps_metadata = true,
};

}  // namespace tensorctl
