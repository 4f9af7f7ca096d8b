// Where inputs lie. Formats and the folder walk reach bytes only through this.
#pragma once

#include "core/path_text.h"
#include "store/source.h"

namespace tensorctl {

// Safe to use from several threads. Paths are whole, as the user typed them.
class Store {
 public:
  virtual ~Store() = default;

  virtual PathKind kind_of(const std::string& path) const = 0;

  // `folder` ends with a slash. Files and folders, in no order.
  virtual std::vector<FolderEntry> list(const std::string& folder) const = 0;

  // A store that can read ranges returns file_source() over a File of its own, and any other
  // stream_source(). Throws, naming the path, if there is no such file.
  virtual std::unique_ptr<Source> open(const std::string& path) const = 0;
};

// This machine's files and pipes, where "-" is standard input.
std::shared_ptr<const Store> local_store();

// The local store, unless the path is a URL or another is mounted at its start.
std::shared_ptr<const Store> store_for(const std::string& path);

inline PathKind input_kind(const std::string& path) { return store_for(path)->kind_of(path); }

inline std::vector<FolderEntry> list_inputs(const std::string& folder) {
  return store_for(folder)->list(folder);
}

inline std::unique_ptr<Source> open_source(const std::string& path) {
  return store_for(path)->open(path);
}

// While it lives, `store` serves the paths that start with `prefix`.
class StoreMount {
 public:
  StoreMount(std::string prefix, std::shared_ptr<const Store> store);
  StoreMount(const StoreMount&) = delete;
  StoreMount& operator=(const StoreMount&) = delete;
  ~StoreMount();

 private:
  std::string prefix_;
};

}  // namespace tensorctl
