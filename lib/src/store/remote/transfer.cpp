// Redirects are followed here and not by libcurl, which would pass some secrets on. No text from a
// server goes into a message, since it could repeat one.
#include "store/remote/transfer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/fail.h"
#include "core/path_text.h"
#include "core/strings.h"
#include "store/remote/protocols.h"
#include "store/remote/settings.h"

namespace tensorctl {
namespace {

constexpr int kMostRetries = 5;
constexpr int kMostRedirects = 10;
constexpr double kLongestWait = 330;  // the hub's quotas run for five minutes
// An attempt that brings this much is no failure, and a server that brings less has stalled.
constexpr int64_t kRealProgress = 16 << 10;
constexpr size_t kStreamBuffer = 2 << 20;
constexpr size_t kMostReplyHeaders = 1000;

bool may_pass(long status) {
  return status == 408 || status == 429 || (status / 100 == 5 && status != 501);
}

// In seconds; 0 if it does not say.
double wait_asked_by(const Reply& reply) {
  const std::string limit = reply.header("ratelimit");
  const size_t at = limit.find(";t=");
  const auto number = [](const std::string& text) {
    return static_cast<double>(
        parse_integer(text.substr(0, text.find_first_not_of("0123456789"))).value_or(0));
  };
  return reply.status == 429 && at != limit.npos ? number(limit.substr(at + 3)) + 1
                                                 : number(reply.header("retry-after"));
}

// Empty for a fault that may pass.
std::string_view lasting_fault(CURLcode code) {
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
      return "the server's certificate is not trusted; if you know its authority, name that in "
             "SSL_CERT_FILE";
    case CURLE_SSL_CACERT_BADFILE:
      return "the trusted authorities cannot be read; check SSL_CERT_FILE and CURL_CA_BUNDLE";
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
      return "this is no URL of an HTTP server; check it, and any endpoint that is set";
    default:
      return "";
  }
}

}  // namespace

std::string Reply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

Transfer::Transfer(std::shared_ptr<Resource> resource, const Request& request)
    : resource_(std::move(resource)),
      request_(request),
      is_stream_(request.kind == Request::Kind::kWhole) {}

Transfer::~Transfer() { release(); }

void Transfer::release() {
  if (handle_ == nullptr) return;
  curl().curl_easy_cleanup(std::exchange(handle_, nullptr));
  curl().curl_slist_free_all(std::exchange(headers_, nullptr));
}

template <typename Value>
void Transfer::set(CURLoption option, Value value) {
  if (curl().curl_easy_setopt(handle_, option, value) != CURLE_OK && !error)
    give_up("libcurl lacks a feature that is needed; install version 7.77 or later");
}

void Transfer::set_headers() {
  std::vector<std::string> lines = {"Accept-Encoding: identity"};
  has_left_ = has_left_ || origin_of(url_) != origin_of(resource_->url);
  const bool has_range = !is_stream_ && request_.kind != Request::Kind::kHead;
  withholds_range_ = has_range && linking_ == Linking::kWithoutRange && !has_left_;
  if (has_range && !withholds_range_)
    lines.push_back(fmt::format("Range: bytes={}-{}", request_.range.offset + received_,
                                request_.range.end() - 1));
  const bool is_signed = !resource_->signing_keys.empty();
  if (!has_left_ && (!is_signed || url_ == resource_->url)) {
    lines.insert(lines.end(), resource_->private_headers.begin(), resource_->private_headers.end());
    if (is_signed) {
      set(CURLOPT_USERPWD, resource_->signing_keys.c_str());
      set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", resource_->signing_region).c_str());
    }
  }
  for (const std::string& line : lines) headers_ = curl().curl_slist_append(headers_, line.c_str());
  set(CURLOPT_HTTPHEADER, headers_);
}

CURL* Transfer::begin() {
  if (redirected_to_.empty()) {
    redirects_ = 0;
    has_left_ = false;
    linking_ = resource_->linking;
    took_shared_link_ = !needs_own_link_ && !resource_->resolved.empty();
    url_ = took_shared_link_ ? resource_->resolved : resource_->url;
  } else {
    url_ = std::exchange(redirected_to_, "");
  }
  handle_ = curl().curl_easy_init();
  if (handle_ == nullptr) throw std::bad_alloc();
  set_headers();
  reply_ = {.is_from_elsewhere = has_left_};
  is_judged_ = is_paused = false;
  received_before_ = received_;
  idle_ = 0;
  lately_ = 0;

  set(CURLOPT_URL, url_.c_str());
  if (!is_web(lower_case(url_))) give_up(std::string(lasting_fault(CURLE_URL_MALFORMAT)));
  set(CURLOPT_NOBODY, request_.kind == Request::Kind::kHead ? 1L : 0L);
  // HTTP/2 would put all the ranges on one connection, and servers limit each of those.
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_BUFFERSIZE, 256L << 10);
  set(CURLOPT_USERAGENT, "tensorctl");
  const Authorities& trusted = authorities();
  if (!trusted.file.empty()) set(CURLOPT_CAINFO, trusted.file.c_str());
  if (!trusted.folder.empty()) set(CURLOPT_CAPATH, trusted.folder.c_str());
  curl_blob bundle{const_cast<char*>(trusted.bundle.data()), trusted.bundle.size(),
                   CURL_BLOB_NOCOPY};
  if (bundle.len > 0) set(CURLOPT_CAINFO_BLOB, &bundle);
  set(CURLOPT_HEADERDATA, this);
  set(CURLOPT_WRITEDATA, this);
  set(
      CURLOPT_HEADERFUNCTION, +[](char* line, size_t, size_t size, void* self) {
        static_cast<Transfer*>(self)->take_header({line, size});
        return size;
      });
  set(
      CURLOPT_WRITEFUNCTION, +[](char* bytes, size_t, size_t size, void* self) -> size_t {
        try {
          return static_cast<Transfer*>(self)->take_body({bytes, size});
        } catch (const std::bad_alloc&) {
          return 0;  // nothing may unwind through libcurl
        }
      });
  return handle_;
}

void Transfer::take_header(std::string_view line) {
  if (line.starts_with("HTTP/")) {
    reply_.headers.clear();
    curl().curl_easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &reply_.status);
  }
  const size_t colon = line.find(':');
  if (colon != line.npos && reply_.headers.size() < kMostReplyHeaders)
    reply_.headers[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
}

// Content-Range decides and not the status, since some servers send a range as 200.
void Transfer::judge_reply() {
  curl().curl_easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &reply_.status);
  if (std::exchange(is_judged_, true) || !reply_.is_success() || withholds_range_ ||
      request_.kind == Request::Kind::kHead)
    return;
  if (const std::string coding = reply_.header("content-encoding");
      !coding.empty() && coding != "identity")
    return give_up(
        "the server compresses the file in transit, so ranges of it cannot be read; download it "
        "first");
  const std::optional<ContentRange> range = parse_content_range(reply_.header("content-range"));
  const bool is_all = !range && reply_.status != 206;
  is_stream_ = is_stream_ || (is_all && request_.kind == Request::Kind::kProbe && received_ == 0);
  const std::optional<int64_t> size =
      range ? range->total : parse_integer(reply_.header("content-length"));
  std::string version =
      reply_.header("etag").empty() ? reply_.header("last-modified") : reply_.header("etag");
  Resource& known = *resource_;
  if ((size && known.size && size != known.size && (range || is_all)) ||
      (!version.empty() && !known.version.empty() && version != known.version))
    return give_up("the file changed while it was read; run the command again");
  if (is_stream_ ? !is_all : !range || range->first != request_.range.offset + received_)
    return give_up(
        "the server sent other bytes than the range that was asked for; download the file first");
  if (!known.size) known.size = size;
  if (known.version.empty()) known.version = std::move(version);
  if (url_ != known.url && !took_shared_link_ && linking_ == known.linking &&
      linking_ != Linking::kForEachRange)
    known.resolved = url_;
  needs_own_link_ = false;
  to_skip_ = is_stream_ ? received_ : 0;
  if (is_stream_) return;
  request_.range.size = std::min(request_.range.size, range->total - request_.range.offset);
  body.reserve(request_.range.size);
}

size_t Transfer::take_body(std::string_view bytes) {
  judge_reply();
  const size_t size = bytes.size();
  if (error || (withholds_range_ && reply_.is_success())) return 0;
  if (is_stream_ && body.size() >= kStreamBuffer && reply_.is_success()) {
    is_paused = true;
    return CURL_WRITEFUNC_PAUSE;
  }
  lately_ += std::ssize(bytes);
  // A short page of an error is let through, so that its connection can be used again.
  if (!reply_.is_success()) return lately_ < kRealProgress ? size : 0;
  const int64_t skipped = std::min(to_skip_, std::ssize(bytes));
  to_skip_ -= skipped;
  bytes.remove_prefix(skipped);
  const std::string_view wanted =
      is_stream_ ? bytes : bytes.substr(0, request_.range.size - received_);
  body += wanted;
  received_ += std::ssize(wanted);
  return wanted.size() == bytes.size() ? size : 0;
}

bool Transfer::stalls_after(double seconds) {
  if (is_paused || (lately_ >= kRealProgress && reply_.is_success())) {
    idle_ = 0;
    lately_ = 0;
  }
  return (idle_ += seconds) > stall_seconds();
}

void Transfer::end(CURLcode code) {
  judge_reply();
  const char* location = nullptr;
  curl().curl_easy_getinfo(handle_, CURLINFO_REDIRECT_URL, &location);
  const std::string target = location != nullptr ? location : "";
  release();
  is_paused = false;
  if (error) return;
  const bool is_head = request_.kind == Request::Kind::kHead;
  // A signed link expires, and the resource's own server gives a new one. 416 is an empty file.
  const bool may_have_expired = reply_.status / 100 == 4 && reply_.status != 416 &&
                                !may_pass(reply_.status) && (has_left_ || took_shared_link_);
  if (withholds_range_ && reply_.status >= 200 && reply_.status / 100 != 3 &&
      !may_pass(reply_.status)) {
    // No link came, so the next attempt names its range.
    resource_->linking = Linking::kForEachRange;
    resource_->resolved.clear();
  } else if (reply_.is_success()) {
    const bool is_short = !is_head && resource_->size &&
                          received_ < (is_stream_ ? *resource_->size : request_.range.size);
    is_done = !is_short && to_skip_ == 0 && (code == CURLE_OK || (!is_stream_ && !is_head));
    if (!is_done)
      retry(code == CURLE_OPERATION_TIMEDOUT ? "the server stalls" : "the reply breaks off");
  } else if (reply_.status / 100 == 3 && !target.empty()) {
    is_done = is_head &&
              (origin_of(target) != origin_of(url_) || reply_.headers.contains("x-repo-commit"));
    if (!is_done) follow_redirect(target);
  } else if (may_have_expired) {
    renew_link();
  } else if (may_pass(reply_.status)) {
    retry(fmt::format("the server answers with status {}", reply_.status));
  } else if (reply_.status >= 300) {
    is_done = true;
  } else if (const std::string_view fault = lasting_fault(code); !fault.empty()) {
    give_up(std::string(fault));
  } else {
    retry(code == CURLE_OPERATION_TIMEDOUT ? "the server stalls"
                                           : lower_case(curl().curl_easy_strerror(code)));
  }
}

void Transfer::renew_link() {
  Resource& known = *resource_;
  const Linking suspect = took_shared_link_ ? Linking::kWithRange : Linking::kWithoutRange;
  if (has_left_ && linking_ == suspect && known.linking == suspect) {
    known.linking = took_shared_link_ ? Linking::kWithoutRange : Linking::kForEachRange;
    known.resolved.clear();
  }
  if (known.resolved == url_) known.resolved.clear();
  needs_own_link_ = true;
  // Another request's link says nothing of this one's chances, so it is no failure.
  if (!took_shared_link_) retry(fmt::format("the server answers with status {}", reply_.status));
}

void Transfer::follow_redirect(const std::string& target) {
  if (++redirects_ > kMostRedirects)
    return give_up(
        fmt::format("the server redirects more than {} times; check the URL", kMostRedirects));
  const std::string origin = origin_of(target);
  if (!origin.starts_with("https://") &&
      (!origin.starts_with("http://") || origin_of(url_).starts_with("https://")))
    return give_up(
        "the server redirects to a less secure protocol, which is refused; check the URL");
  redirected_to_ = target;
}

void Transfer::retry(const std::string& cause) {
  // So that a server that gives little at a time is not taken for one that fails.
  const bool has_progressed =
      received_ - received_before_ >= kRealProgress ||
      (received_ > received_before_ &&
       reply_.header("content-length") == std::to_string(received_ - received_before_));
  failures_ = has_progressed ? 0 : failures_ + 1;
  const double asked = wait_asked_by(reply_);
  if (failures_ > kMostRetries || asked > kLongestWait) {
    return give_up(
        fmt::format("{}, after {}; check the address and the network, or try again later", cause,
                    counted(failures_, "attempt")));
  }
  // A quarter of a second at first, with the usual timeout.
  const double backoff =
      failures_ == 0 ? 0 : std::ldexp(std::min(30.0, stall_seconds()) / 240, failures_);
  not_before = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                  std::chrono::duration<double>(std::max(asked, backoff)));
}

void Transfer::give_up(const std::string& cause) {
  error.emplace(ErrorKind::kIo, cause, resource_->name);
  is_done = true;
}

void Transfer::require_success() const {
  if (error) throw Error(*error);
  if (reply_.is_success()) return;
  std::string cause =
      resource_->explain && !reply_.is_from_elsewhere ? resource_->explain(reply_) : "";
  if (cause.empty()) {
    cause = fmt::format(
        "{} (status {})",
        reply_.status == 404 || reply_.status == 410 ? "there is no such file; check the URL"
        : reply_.status == 416
            ? "the file changed while it was read; run the command again"
            : "the server refuses; check your access, and that a signed link has not expired",
        reply_.status);
  }
  throw Error(ErrorKind::kIo, cause, resource_->name);
}

}  // namespace tensorctl
