#include "fuzz/memory_files.h"

#include <algorithm>
#include <map>

#include "fuzz/trials.h"

namespace tensorctl::fuzz {
namespace {

class MemoryFile final : public File {
 public:
  MemoryFile(std::string path, std::string content)
      : path_(std::move(path)), content_(std::move(content)) {}

  const std::string& name() const override { return path_; }
  const std::string& content() const { return content_; }

  std::shared_ptr<const void> read(int64_t offset, MutableBytes into) const override {
    std::copy_n(within({offset, std::ssize(into)}).data(), into.size(), into.data());
    return nullptr;
  }

  bool can_map() const override { return true; }

  // A copy, so that ASan sees a read past the range.
  std::optional<Mapping> map(Range range) const override {
    const Bytes bytes = within(range);
    const auto copy = std::make_shared<std::vector<uint8_t>>(bytes.begin(), bytes.end());
    return Mapping{*copy, copy};
  }

 private:
  Bytes within(Range range) const {
    require(
        range.offset >= 0 && range.size >= 0 && range.size <= std::ssize(content_) - range.offset,
        "a read stays within its file");
    return bytes_of(content_).subspan(range.offset, range.size);
  }

  std::string path_;
  std::string content_;
};

class MemoryStream final : public ByteStream {
 public:
  explicit MemoryStream(std::string content) : content_(std::move(content)) {}

  size_t read_some(MutableBytes into) override {
    const size_t count = content_.copy(reinterpret_cast<char*>(into.data()), into.size(), done_);
    done_ += count;
    return count;
  }

 private:
  std::string content_;
  size_t done_ = 0;
};

struct FileStore final : Store {
  PathKind kind_of(const std::string& path) const override {
    if (files.contains(path)) return PathKind::kFile;
    const std::string folder = path.ends_with('/') ? path : path + "/";
    const auto first = files.lower_bound(folder);
    return first != files.end() && first->first.starts_with(folder) ? PathKind::kFolder
                                                                    : PathKind::kMissing;
  }

  std::vector<FolderEntry> list(const std::string& folder) const override {
    std::vector<FolderEntry> entries;
    for (auto at = files.lower_bound(folder); at != files.end() && at->first.starts_with(folder);
         ++at) {
      const size_t slash = at->first.find('/', folder.size());
      const std::string name = at->first.substr(0, slash).substr(folder.size());
      if (entries.empty() || entries.back().name != name)
        entries.push_back({name, slash != std::string::npos});
    }
    return entries;
  }

  std::unique_ptr<Source> open(const std::string& path) const override {
    const auto found = files.find(path);
    if (found == files.end()) throw Error(ErrorKind::kIo, "there is no such file", path);
    const int64_t size = std::ssize(found->second->content());
    // The local store, too, takes an empty file for a stream.
    if (size == 0) return stream_source(path, std::make_unique<MemoryStream>(""));
    return file_source(path, found->second, {0, size});
  }

  std::map<std::string, std::shared_ptr<const MemoryFile>> files;
};

class PipeStore final : public Store {
 public:
  explicit PipeStore(std::string content) : content_(std::move(content)) {}

  PathKind kind_of(const std::string& path) const override {
    return path == "-" ? PathKind::kOther : PathKind::kMissing;
  }
  std::vector<FolderEntry> list(const std::string&) const override { return {}; }
  std::unique_ptr<Source> open(const std::string& path) const override {
    return stream_source(path, std::make_unique<MemoryStream>(content_));
  }

 private:
  std::string content_;
};

}  // namespace

std::string memory_path(const std::string& name) { return "fuzz://" + name; }

std::string memory_file(const std::string& name, const std::string& content) {
  static const auto store = std::make_shared<FileStore>();
  static const StoreMount mount(memory_path(""), store);
  std::string path = memory_path(name);
  store->files[path] = std::make_shared<const MemoryFile>(path, content);
  return path;
}

MemoryPipe::MemoryPipe(const std::string& content)
    : mount_("-", std::make_shared<PipeStore>(content)) {}

}  // namespace tensorctl::fuzz
