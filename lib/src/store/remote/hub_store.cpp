// The Hugging Face hub. A repository's revision is pinned to its commit before any file is read.
#include <algorithm>

#include "core/fail.h"
#include "core/strings.h"
#include "store/remote/protocols.h"
#include "store/remote/server_store.h"
#include "store/remote/settings.h"
#include "store/remote/stores.h"

namespace tensorctl {
namespace {

std::string hub_refusal(const Reply& reply, bool has_token) {
  const std::string code = reply.header("x-error-code");
  const std::string_view log_in = "set HF_TOKEN, or run 'hf auth login'";
  if (code == "GatedRepo") {
    return fmt::format("the repository is gated; accept its terms on its page, and {}",
                       has_token ? "check that your token may read gated repositories" : log_in);
  }
  if (code == "RevisionNotFound")
    return "the repository has no such revision; check the branch, tag or commit after the @";
  if (code == "EntryNotFound")
    return "the repository has no such file; check the path, or name the repository to see its "
           "tensors";
  if (reply.status == 401 &&
      lower_case(reply.header("x-error-message")).find("credentials") != std::string::npos)
    return fmt::format("the hub does not accept your token; {}", log_in);
  if (code != "RepoNotFound" && reply.status != 401 && reply.status != 403 && reply.status != 404)
    return "";
  if (has_token)
    return "there is no such repository or file, or your token may not read it; check the name, "
           "and the token's scope";
  return fmt::format("there is no such repository or file, or it is private; check the name, or {}",
                     log_in);
}

class HubStore final : public ServerStore {
 public:
  HubStore() {
    const std::string offline = lower_case(from_environment({"HF_HUB_OFFLINE"}));
    if (offline == "1" || offline == "true" || offline == "yes" || offline == "on")
      fail(ErrorKind::kUsage,
           "HF_HUB_OFFLINE forbids requests to the hub; unset it, or name a local folder");
    if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
    if (endpoint_.ends_with('/')) endpoint_.pop_back();
  }

 private:
  std::shared_ptr<Resource> at(const std::string& name, const std::string& url) const {
    Resource resource{name, url};
    if (!token_.empty()) resource.private_headers = {"Authorization: Bearer " + token_};
    resource.explain = [has_token = !token_.empty()](const Reply& reply) {
      return hub_refusal(reply, has_token);
    };
    return std::make_shared<Resource>(std::move(resource));
  }

  std::string file_url(const HubPath& hub, const std::string& revision,
                       const std::string& path) const {
    return fmt::format("{}/{}{}/resolve/{}/{}", endpoint_,
                       hub.type == "models" ? "" : hub.type + "/", percent_encoded(hub.id, true),
                       percent_encoded(revision, false), percent_encoded(path, true));
  }

  // The first call for a repository asks for the commit, by way of any file in it.
  std::string revision_of(const HubPath& hub, const std::string& file) const {
    const std::lock_guard lock(pinning_);
    const std::string key = fmt::format("{}/{}@{}", hub.type, hub.id, hub.revision);
    if (const auto known = commits_.find(key); known != commits_.end()) return known->second;
    if (file.empty()) return hub.revision;
    const Reply reply =
        Download(at(hub.repository, file_url(hub, hub.revision, file)), {Request::Kind::kHead})
            .reply();
    const std::string commit = reply.header("x-repo-commit");
    const bool is_commit =
        !commit.empty() && commit.find_first_not_of("0123456789abcdef") == commit.npos;
    if (!is_commit && reply.status >= 400) return hub.revision;
    return commits_[key] = is_commit ? commit : hub.revision;
  }

  std::shared_ptr<Resource> resource_for(const std::string& path) const override {
    const HubPath hub = parse_hub_path(path);
    if (hub.path.empty() || path.ends_with('/')) return nullptr;
    return at(path, file_url(hub, revision_of(hub, hub.path), hub.path));
  }

  std::optional<Listing> fetch_listing(const std::string& folder) const override {
    const HubPath hub = parse_hub_path(folder);
    Listing listing{hub.repository + "/"};
    std::string url =
        fmt::format("{}/api/{}/{}/tree/{}?recursive=true&expand=false", endpoint_, hub.type,
                    percent_encoded(hub.id, true), percent_encoded(revision_of(hub, ""), false));
    for (int page = 0; !url.empty(); ++page) {
      if (origin_of(url) != origin_of(endpoint_) || page == kMostListingPages)
        fail(ErrorKind::kBadInput,
             "the hub's listing leads to another server, or has no end; check HF_ENDPOINT");
      const Download download(at(hub.repository, url), {});
      for (const std::string& path : parse_hub_listing(download.text())) listing.add(path);
      url = next_page_in(download.reply().header("link"));
    }
    if (!listing.files.empty())
      revision_of(hub, listing.files.begin()->substr(listing.folder.size()));
    return listing;
  }

  std::string endpoint_ = from_environment({"HF_ENDPOINT"});
  std::string token_ = hub_token();
  mutable std::mutex pinning_;
  mutable std::map<std::string, std::string> commits_;
};

}  // namespace

std::shared_ptr<const Store> hub_store() { return std::make_shared<const HubStore>(); }

}  // namespace tensorctl
