// One request, with all its redirects and retries. The engine's lock guards all of this.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/bytes.h"
#include "store/remote/curl.h"
#include "tensorctl/error.h"

namespace tensorctl {

struct Reply {
  long status = 0;
  std::map<std::string, std::string> headers;  // by their names in lower case
  bool is_from_elsewhere = false;              // than the resource's own server

  std::string header(const std::string& name) const;
  bool is_success() const { return status / 100 == 2; }
};

// How the link that a server redirects to is asked for. Some sign it for the one range in the
// request, so each way gives place to the next when it fails.
enum class Linking {
  kWithRange,     // one link serves all the ranges
  kWithoutRange,  // the same, but only the link is sent the range
  kForEachRange,
};

// A URL, and what all the requests for it share.
struct Resource {
  std::string name;  // for messages, which never show a URL's query
  std::string url;
  // These go to the URL's own scheme, host and port, and to no other.
  std::vector<std::string> private_headers;
  std::string signing_keys;  // "KEY:SECRET", for S3
  std::string signing_region;
  // The cause and the remedy, where its own server refuses. It may be empty, or give nothing.
  std::function<std::string(const Reply& reply)> explain;

  // Learned from replies.
  std::string resolved;  // where redirects led last time
  Linking linking = Linking::kWithRange;
  std::optional<int64_t> size;
  std::string version;
};

struct Request {
  enum class Kind {
    kWhole,
    kRange,
    kProbe,  // a range, or else the whole if the server ignores that
    kHead,   // follows redirects only within the server
  };
  Kind kind = Kind::kWhole;
  Range range;
};

class Transfer {
 public:
  using Clock = std::chrono::steady_clock;

  Transfer(std::shared_ptr<Resource> resource, const Request& request);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  // Starts an attempt. The handle lives until end().
  CURL* begin();
  CURL* handle() const { return handle_; }
  // Sets `is_done`, or else `not_before` for another attempt.
  void end(CURLcode code);
  // Leaves the handle untouched and never frees it. The next attempt resumes.
  void forget_attempt() {
    handle_ = nullptr;
    headers_ = nullptr;
  }
  // Counts time in which the transfer was served. Returns whether it has now stalled.
  bool stalls_after(double seconds);

  // Throws unless the reply is a success.
  void require_success() const;

  const Resource& resource() const { return *resource_; }
  const Reply& reply() const { return reply_; }
  // Whether the body is all of the file, and comes as it is taken.
  bool is_stream() const { return is_stream_; }

  std::string body;  // what has not been taken yet
  std::optional<Error> error;
  bool is_done = false;
  bool is_paused = false;  // until the body is taken
  Clock::time_point not_before;

 private:
  template <typename Value>
  void set(CURLoption option, Value value);
  void set_headers();
  void release();

  void take_header(std::string_view line);
  size_t take_body(std::string_view bytes);
  void judge_reply();
  void renew_link();
  void follow_redirect(const std::string& target);
  void retry(const std::string& cause);
  void give_up(const std::string& cause);

  std::shared_ptr<Resource> resource_;
  Request request_;
  bool is_stream_;
  int64_t received_ = 0;  // in all attempts
  int failures_ = 0;      // since the last real progress
  int redirects_ = 0;
  std::string redirected_to_;
  bool has_left_ = false;                  // a redirect has led to another server
  Linking linking_ = Linking::kWithRange;  // the resource's, before the first redirect
  bool took_shared_link_ = false;
  bool needs_own_link_ = false;  // a shared one was refused, and so may the next be

  // Of this attempt.
  CURL* handle_ = nullptr;
  curl_slist* headers_ = nullptr;
  std::string url_;
  Reply reply_;
  bool withholds_range_ = false;
  bool is_judged_ = false;
  int64_t received_before_ = 0;
  int64_t to_skip_ = 0;
  int64_t lately_ = 0;  // bytes since `idle_` was 0
  double idle_ = 0;
};

}  // namespace tensorctl
