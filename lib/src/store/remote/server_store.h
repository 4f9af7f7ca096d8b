// What the stores of the web, the hub and S3 share.
#pragma once

#include <mutex>
#include <set>

#include "store/remote/download.h"
#include "store/store.h"

namespace tensorctl {

// It learns of each file and each listing once.
class ServerStore : public Store {
 public:
  PathKind kind_of(const std::string& path) const override;
  std::vector<FolderEntry> list(const std::string& folder) const override;
  std::unique_ptr<Source> open(const std::string& path) const override;

 protected:
  // All the files below a folder, which ends with a slash, by their whole paths.
  struct Listing {
    std::string folder;
    std::set<std::string> files;

    // `name` is the server's, and is refused if it could lead out of the folder.
    void add(std::string_view name);
  };

  // A first request, which is made again if there is something to learn from its refusal.
  Download first_request(const std::string& path, const Request& request,
                         const std::function<std::shared_ptr<Resource>()>& make) const;

 private:
  // Nothing if the server has no folders. The listing may be of a folder above this one.
  virtual std::optional<Listing> fetch_listing(const std::string& folder) const = 0;
  // Null for a path that can only be a folder.
  virtual std::shared_ptr<Resource> resource_for(const std::string& path) const = 0;
  // Returns whether a refusal has taught it to ask in another way.
  virtual bool learns_from(const std::string& /*path*/, const Reply& /*refusal*/) const {
    return false;
  }

  struct Probe {
    std::shared_ptr<const File> file;  // null if it is refused, or the server gives no ranges
    int64_t size = 0;
    std::optional<Error> refusal;
  };

  Probe probe(const std::string& path) const;
  std::shared_ptr<const Listing> known_listing(const std::string& path) const;
  std::shared_ptr<const Listing> listing_for(const std::string& folder) const;

  mutable std::mutex mutex_;
  mutable std::map<std::string, Probe> probes_;
  mutable std::vector<std::shared_ptr<const Listing>> listings_;
  // The latest probe that became a stream, for a link that can be used only once.
  mutable std::map<std::string, Download> begun_;
  mutable int64_t head_bytes_ = 0;
};

}  // namespace tensorctl
