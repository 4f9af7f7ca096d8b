// A second store: files in memory that cannot be mapped, and a count of what is read from them.
#pragma once

#include <atomic>
#include <map>
#include <stdexcept>

#include "store/store.h"
#include "tensorctl/error.h"

namespace tensorctl::test {

class CountingStore {
 public:
  // Returns the path.
  std::string put(const std::string& name, std::string content) {
    const std::string path = kRoot + name;
    store_->files[path] = std::make_shared<Held>(path, std::move(content), store_->bytes_read);
    return path;
  }

  static std::string root() { return kRoot; }

  // Since the last call.
  int64_t take_bytes_read() { return store_->bytes_read->exchange(0); }

 private:
  static constexpr const char* kRoot = "counted://";
  using Counter = std::shared_ptr<std::atomic<int64_t>>;

  struct Held final : File {
    Held(std::string at, std::string bytes, Counter counter)
        : path(std::move(at)), content(std::move(bytes)), bytes_read(std::move(counter)) {}

    const std::string& name() const override { return path; }
    std::shared_ptr<const void> read(int64_t offset, MutableBytes into) const override {
      if (content.copy(reinterpret_cast<char*>(into.data()), into.size(), offset) != into.size()) {
        throw std::out_of_range("a read past the end of " + path);
      }
      *bytes_read += std::ssize(into);
      return nullptr;
    }

    std::string path;
    std::string content;
    Counter bytes_read;
  };

  struct Memory final : Store {
    PathKind kind_of(const std::string& path) const override {
      if (files.contains(path)) return PathKind::kFile;
      return list(path.ends_with('/') ? path : path + "/").empty() ? PathKind::kMissing
                                                                   : PathKind::kFolder;
    }

    std::vector<FolderEntry> list(const std::string& folder) const override {
      std::vector<FolderEntry> entries;
      for (const auto& [path, file] : files) {
        if (!path.starts_with(folder)) continue;
        const size_t slash = path.find('/', folder.size());
        const std::string name = path.substr(0, slash).substr(folder.size());
        if (entries.empty() || entries.back().name != name)
          entries.push_back({name, slash != path.npos});
      }
      return entries;
    }

    std::unique_ptr<Source> open(const std::string& path) const override {
      if (!files.contains(path)) throw Error(ErrorKind::kIo, "there is no such file", path);
      return file_source(path, files.at(path), {0, std::ssize(files.at(path)->content)});
    }

    std::map<std::string, std::shared_ptr<const Held>> files;
    Counter bytes_read = std::make_shared<std::atomic<int64_t>>(0);
  };

  std::shared_ptr<Memory> store_ = std::make_shared<Memory>();
  StoreMount mount_{kRoot, store_};
};

}  // namespace tensorctl::test
