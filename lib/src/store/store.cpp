#include "store/store.h"

#include <map>
#include <mutex>

#include "store/remote/stores.h"

namespace tensorctl {
namespace {

struct Mounts {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Store>> by_prefix;
};

Mounts& mounts() {
  static Mounts all;
  return all;
}

}  // namespace

std::shared_ptr<const Store> store_for(const std::string& path) {
  if (is_remote(path)) return remote_store(path);
  const std::lock_guard lock(mounts().mutex);
  for (const auto& [prefix, store] : mounts().by_prefix) {
    if (path.starts_with(prefix)) return store;
  }
  return local_store();
}

StoreMount::StoreMount(std::string prefix, std::shared_ptr<const Store> store)
    : prefix_(std::move(prefix)) {
  const std::lock_guard lock(mounts().mutex);
  mounts().by_prefix[prefix_] = std::move(store);
}

StoreMount::~StoreMount() {
  const std::lock_guard lock(mounts().mutex);
  mounts().by_prefix.erase(prefix_);
}

}  // namespace tensorctl
