#include "store/remote/server_store.h"

#include "core/fail.h"
#include "core/limits.h"
#include "store/remote/protocols.h"
#include "store/remote/remote_file.h"

namespace tensorctl {
namespace {

// Most headers fit, so that they take one request.
constexpr int64_t kProbeBytes = 64 << 10;
constexpr int64_t kMostHeadBytes = 24 << 20;

class DownloadStream final : public ByteStream {
 public:
  explicit DownloadStream(Download download) : download_(std::move(download)) {}
  size_t read_some(MutableBytes into) override { return download_.read_some(into); }

 private:
  Download download_;
};

}  // namespace

void ServerStore::Listing::add(std::string_view name) {
  if (name.empty() || name.ends_with('/')) return;  // some tools mark a folder so
  check_remote_name(name);
  files.insert(folder + std::string(name));
  if (files.size() > kMaxTensors)
    fail(ErrorKind::kLimit, "it has more files than the limit of {}; name a file in it",
         kMaxTensors);
}

Download ServerStore::first_request(const std::string& path, const Request& request,
                                    const std::function<std::shared_ptr<Resource>()>& make) const {
  Download download(make(), request);
  const Reply reply = download.reply();
  return !reply.is_success() && learns_from(path, reply) ? Download(make(), request) : download;
}

ServerStore::Probe ServerStore::probe(const std::string& path) const {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = probes_.find(path); known != probes_.end()) return known->second;
  }
  std::shared_ptr<Resource> resource;
  const Download download = first_request(path, {Request::Kind::kProbe, {0, kProbeBytes}},
                                          [&] { return resource = resource_for(path); });
  Probe found;
  std::string head;
  const bool is_empty = download.reply().status == 416;
  try {
    if (!is_empty) download.require_success();
  } catch (const Error& refusal) {
    found.refusal = refusal;
  }
  const bool has_ranges = !found.refusal && !download.is_stream();
  if (has_ranges && !is_empty) {
    head = download.bytes();
    found.size = download.size_of_file().value();
  }
  const std::lock_guard lock(mutex_);
  head_bytes_ += std::ssize(head);
  if (head_bytes_ > kMostHeadBytes) head = std::string();
  if (has_ranges) found.file = remote_file(resource, found.size, std::move(head));
  if (!has_ranges && !found.refusal) begun_ = {{path, download}};
  return probes_.try_emplace(path, std::move(found)).first->second;
}

std::shared_ptr<const ServerStore::Listing> ServerStore::known_listing(
    const std::string& path) const {
  const std::lock_guard lock(mutex_);
  for (const auto& listing : listings_) {
    if ((path + "/").starts_with(listing->folder)) return listing;
  }
  return nullptr;
}

std::shared_ptr<const ServerStore::Listing> ServerStore::listing_for(
    const std::string& folder) const {
  if (auto known = known_listing(folder)) return known;
  std::optional<Listing> fetched = fetch_listing(folder);
  if (!fetched) return nullptr;
  const std::lock_guard lock(mutex_);
  return listings_.emplace_back(std::make_shared<const Listing>(*std::move(fetched)));
}

PathKind ServerStore::kind_of(const std::string& path) const {
  return with_error_context(path, {}, [&] {
    const std::string folder = path_in(path, "");
    std::shared_ptr<const Listing> listing = known_listing(path);
    if (!listing && resource_for(path)) {
      if (!probe(path).refusal) return PathKind::kFile;
      // One may be allowed to read files and not to list them. open() then says why this one fails.
      try {
        listing = listing_for(folder);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUsage) throw;
      }
      if (!listing) return PathKind::kMissing;
    }
    if (!listing) listing = listing_for(folder);
    if (listing->files.contains(path)) return PathKind::kFile;
    const auto first = listing->files.lower_bound(folder);
    const bool has_files = first != listing->files.end() && first->starts_with(folder);
    return has_files || !resource_for(path) ? PathKind::kFolder : PathKind::kMissing;
  });
}

std::vector<FolderEntry> ServerStore::list(const std::string& folder) const {
  const auto listing = with_error_context(folder, {}, [&] { return listing_for(folder); });
  std::vector<FolderEntry> entries;
  for (auto file = listing->files.lower_bound(folder);
       file != listing->files.end() && file->starts_with(folder); ++file) {
    const size_t slash = file->find('/', folder.size());
    FolderEntry entry{file->substr(0, slash).substr(folder.size()), slash != file->npos};
    if (entries.empty() || entries.back().name != entry.name || !entries.back().is_folder)
      entries.push_back(std::move(entry));
  }
  return entries;
}

std::unique_ptr<Source> ServerStore::open(const std::string& path) const {
  return with_error_context(path, {}, [&] {
    if (!resource_for(path)) fail(ErrorKind::kUsage, "this is a folder, where a file is needed");
    const Probe found = probe(path);
    if (found.refusal) throw Error(*found.refusal);
    if (found.file) return file_source(path, found.file, {0, found.size});
    std::unique_lock lock(mutex_);
    auto begun = begun_.extract(path);
    lock.unlock();
    return stream_source(path, std::make_unique<DownloadStream>(
                                   begun ? begun.mapped() : Download(resource_for(path), {})));
  });
}

}  // namespace tensorctl
