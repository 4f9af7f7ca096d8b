// Plain HTTP, which has files and no listings.
#include <fmt/core.h>

#include <algorithm>

#include "store/remote/server_store.h"
#include "store/remote/stores.h"

namespace tensorctl {
namespace {

// The whole URLs that public names stand for.
struct WholeUrls {
  std::mutex mutex;
  std::map<std::string, std::string> by_name;
};

WholeUrls& whole_urls() {
  static WholeUrls all;
  return all;
}

class WebStore final : public ServerStore {
 public:
  // Beside a shard index, the files that a model usually has are looked for.
  std::vector<FolderEntry> list(const std::string& folder) const override {
    std::vector<FolderEntry> entries;
    for (const char* name : {"config.json", "generation_config.json", "preprocessor_config.json",
                             "special_tokens_map.json", "tokenizer.json", "tokenizer.model",
                             "tokenizer_config.json"}) {
      if (kind_of(folder + name) == PathKind::kFile) entries.push_back({name});
    }
    return entries;
  }

 private:
  std::optional<Listing> fetch_listing(const std::string&) const override { return {}; }

  std::shared_ptr<Resource> resource_for(const std::string& path) const override {
    const std::lock_guard lock(whole_urls().mutex);
    const auto known = whole_urls().by_name.find(path);
    std::string url;
    for (const char c : known != whole_urls().by_name.end() ? known->second : path)
      url +=
          c <= ' ' ? percent_encoded({&c, 1}, false) : std::string(1, c);  // as a browser shows it
    return std::make_shared<Resource>(Resource{path, url});
  }
};

}  // namespace

std::shared_ptr<const Store> web_store() { return std::make_shared<const WebStore>(); }

std::string public_name(const std::string& path) {
  if (!is_web(path)) return path;
  const std::lock_guard lock(whole_urls().mutex);
  std::map<std::string, std::string>& urls = whole_urls().by_name;
  if (urls.contains(path)) return path;
  const std::string bare = path.substr(0, path.find_first_of("?#"));
  const size_t host = bare.find("://") + 3;
  const size_t slash = std::min(bare.find('/', host), bare.size());
  const size_t user_end = bare.rfind('@', slash);
  const std::string place =
      bare.substr(user_end != bare.npos ? user_end + 1 : host) + (slash == bare.size() ? "/" : "");
  // URLs that differ only in what is hidden are told apart by a number, in the place of a user.
  for (int number = 1;; ++number) {
    std::string name = fmt::format("{}{}{}", bare.substr(0, host),
                                   number > 1 ? fmt::format("{}@", number) : "", place);
    if (urls.try_emplace(name, path).first->second == path) return name;
  }
}

}  // namespace tensorctl
