#include "store/remote/stores.h"

#include <atomic>
#include <map>
#include <mutex>

#include "core/fail.h"

namespace tensorctl {
namespace {

constexpr int kMostConnections = 64;

std::atomic<int> configured_connections = RemoteOptions{}.connections;

struct OpenStores {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Store>> by_scheme;
};

OpenStores& open_stores() {
  static OpenStores all;
  return all;
}

}  // namespace

std::shared_ptr<const Store> remote_store(const std::string& path) {
  const std::lock_guard lock(open_stores().mutex);
  std::shared_ptr<const Store>& store = open_stores().by_scheme[path.substr(0, 2)];
  if (!store)
    store = is_web(path) ? web_store() : path.starts_with("hf") ? hub_store() : s3_store();
  return store;
}

void configure_remote(const RemoteOptions& options) {
  if (options.connections < 1 || options.connections > kMostConnections)
    fail(ErrorKind::kUsage, "`RemoteOptions::connections` is from 1 to {}", kMostConnections);
  configured_connections = options.connections;
  const std::lock_guard lock(open_stores().mutex);
  open_stores().by_scheme.clear();
}

int remote_connections() { return configured_connections; }

}  // namespace tensorctl
