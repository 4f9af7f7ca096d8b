// S3 and the servers that speak its protocol. libcurl signs a URL as it is typed, so every URL here
// is in the canonical form already: encoded in full, with its query sorted.
#include "core/fail.h"
#include "store/remote/protocols.h"
#include "store/remote/server_store.h"
#include "store/remote/settings.h"
#include "store/remote/stores.h"

namespace tensorctl {
namespace {

struct S3Path {
  explicit S3Path(const std::string& url) {
    const std::string rest = url.substr(std::string_view("s3://").size());
    bucket = rest.substr(0, rest.find('/'));
    key = rest.substr(std::min(rest.size(), bucket.size() + 1));
    // It becomes part of a host's name.
    if (bucket.empty() || percent_encoded(bucket, false) != bucket)
      fail(
          ErrorKind::kUsage,
          "an object is written s3://BUCKET/KEY, with letters, digits, dots and hyphens in BUCKET");
    check_remote_name(rest);
  }

  std::string bucket;
  std::string key;
};

bool is_region(const std::string& text) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == text.npos;
}

std::string s3_refusal(const Reply& reply, bool is_signed) {
  if (reply.status == 404) return "there is no such bucket, object or prefix; check the name";
  if (reply.status != 400 && reply.status != 401 && reply.status != 403) return "";
  return is_signed ? "access is denied; check the name, the AWS keys and their rights, the region "
                     "and this machine's clock"
                   : "access is denied, and no AWS keys were found; set AWS_ACCESS_KEY_ID and "
                     "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";
}

// Older versions leave the x-amz headers out of the signature, and the server then blames the keys.
void require_curl_that_signs() {
  constexpr unsigned kOldest = 0x075800;
  const curl_version_info_data* info = curl().curl_version_info(CURLVERSION_FIRST);
  if (info->version_num >= kOldest) return;
  fail(
      ErrorKind::kUnsupported,
      "libcurl {} cannot sign requests to S3; install version 7.88 or later, or name the link that "
      "'aws s3 presign' gives",
      info->version);
}

class S3Store final : public ServerStore {
 private:
  std::string region_of(const std::string& bucket) const {
    const std::lock_guard lock(regions_mutex_);
    return regions_.try_emplace(bucket, settings_.region).first->second;
  }

  // `tail` follows the bucket and its slash.
  std::shared_ptr<Resource> at(const std::string& name, const std::string& bucket,
                               const std::string& tail) const {
    const std::string region = region_of(bucket);
    if (!is_region(region))
      fail(ErrorKind::kUsage, "the AWS region is malformed; write it as in us-east-1");
    // A dot would not fit the certificate of a host's name.
    std::string root = !settings_.endpoint.empty() ? path_in(settings_.endpoint, bucket)
                       : bucket.find('.') != bucket.npos
                           ? fmt::format("https://s3.{}.amazonaws.com/{}", region, bucket)
                           : fmt::format("https://{}.s3.{}.amazonaws.com", bucket, region);
    Resource resource{name, root + "/" + tail};
    const bool is_signed = !settings_.key.empty();
    resource.explain = [is_signed](const Reply& reply) { return s3_refusal(reply, is_signed); };
    if (is_signed) {
      require_curl_that_signs();
      resource.signing_keys = settings_.key + ":" + settings_.secret;
      resource.signing_region = region;
      resource.private_headers = {"x-amz-content-sha256: UNSIGNED-PAYLOAD"};
      if (!settings_.session_token.empty())
        resource.private_headers.push_back("x-amz-security-token: " + settings_.session_token);
    }
    return std::make_shared<Resource>(std::move(resource));
  }

  std::shared_ptr<Resource> resource_for(const std::string& path) const override {
    const S3Path object(path);
    if (object.key.empty() || path.ends_with('/')) return nullptr;
    return at(path, object.bucket, percent_encoded(object.key, true));
  }

  bool learns_from(const std::string& path, const Reply& refusal) const override {
    const std::string bucket = S3Path(path).bucket;
    const std::string region = refusal.header("x-amz-bucket-region");
    if (refusal.is_from_elsewhere || !is_region(region) || region == region_of(bucket))
      return false;
    const std::lock_guard lock(regions_mutex_);
    regions_[bucket] = region;
    return true;
  }

  std::optional<Listing> fetch_listing(const std::string& folder) const override {
    const S3Path prefix(folder);
    Listing listing{folder};
    std::string token;
    for (int pages = 0; pages < kMostListingPages; ++pages) {
      const std::string query = fmt::format(
          "?{}list-type=2&prefix={}",
          token.empty() ? "" : "continuation-token=" + percent_encoded(token, false) + "&",
          percent_encoded(prefix.key, false));
      const Download download =
          first_request(folder, {}, [&] { return at(folder, prefix.bucket, query); });
      if (const Reply reply = download.reply(); !s3_refusal(reply, true).empty())
        fail(ErrorKind::kUsage, "it cannot be listed: {}",
             s3_refusal(reply, !settings_.key.empty()));
      S3Page page = parse_s3_listing(download.text());
      for (const std::string& key : page.keys) {
        if (key.starts_with(prefix.key))
          listing.add(std::string_view(key).substr(prefix.key.size()));
      }
      if (page.next.empty()) return listing;
      if (page.next == token) break;
      token = std::move(page.next);
    }
    fail(ErrorKind::kBadInput, "the server's listing has no end; name the files one by one");
  }

  AwsSettings settings_ = aws_settings();
  mutable std::mutex regions_mutex_;
  mutable std::map<std::string, std::string> regions_;
};

}  // namespace

std::shared_ptr<const Store> s3_store() { return std::make_shared<const S3Store>(); }

}  // namespace tensorctl
