#include "store/remote/download.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>

#include "core/limits.h"
#include "os/machine.h"
#include "store/remote/settings.h"
#include "tensorctl/remote.h"

namespace tensorctl {
namespace {

using Lock = std::unique_lock<std::mutex>;
using TransferPtr = std::shared_ptr<Transfer>;

// One thread at a time drives libcurl. It holds the lock except while it waits for the network.
class Engine {
 public:
  Lock lock() {
    Lock held(mutex_);
    if (process_ != process_id()) start_in_this_process();
    return held;
  }

  void add(TransferPtr transfer) {
    const Lock held = lock();
    queue_.push_back(std::move(transfer));
    is_driven_ ? wake() : advance();
  }

  void wake() { curl().curl_multi_wakeup(multi_); }

  template <typename Test>
  Lock wait(const TransferPtr& transfer, const Test& is_ready) {
    Lock held = lock();
    // What someone waits for goes before what is read ahead.
    if (const auto place = std::ranges::find(queue_, transfer); place != queue_.end())
      queue_.splice(queue_.begin(), queue_, place);
    while (!is_ready()) {
      if (is_driven_) {
        changed_.wait(held);
        continue;
      }
      advance();
      if (!is_ready()) poll(held);
    }
    // Another waiter may now have to drive.
    if (!is_driven_) changed_.notify_all();
    return held;
  }

 private:
  static bool is_abandoned(const TransferPtr& transfer) { return transfer.use_count() == 1; }

  // After a fork, the connections are the parent's. Even closing one would speak on it.
  void start_in_this_process() {
    multi_ = curl().curl_multi_init();
    if (multi_ == nullptr) throw std::bad_alloc();
    curl().curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, 128L);
    for (const TransferPtr& transfer : running_) transfer->forget_attempt();
    queue_.splice(queue_.begin(), running_);
    is_driven_ = false;
    process_ = process_id();
  }

  void stop(const TransferPtr& transfer, CURLcode code) {
    curl().curl_multi_remove_handle(multi_, transfer->handle());
    transfer->end(code);
    if (!transfer->is_done) queue_.push_front(transfer);
    changed_.notify_all();
  }

  void admit() {
    queue_.remove_if(is_abandoned);
    auto busy =
        std::ranges::count_if(running_, [](const TransferPtr& t) { return !t->is_stream(); });
    for (auto next = queue_.begin(); next != queue_.end() && busy < remote_connections();) {
      const auto place = next++;
      Transfer& transfer = **place;
      if (transfer.not_before > Transfer::Clock::now()) continue;
      CURL* handle = transfer.begin();
      if (transfer.is_done) {
        queue_.erase(place);
        changed_.notify_all();
        continue;
      }
      curl().curl_multi_add_handle(multi_, handle);
      running_.splice(running_.end(), queue_, place);
      ++busy;
    }
  }

  void advance() {
    running_.remove_if([&](const TransferPtr& transfer) {
      const bool is_over = is_abandoned(transfer);
      if (is_over) curl().curl_multi_remove_handle(multi_, transfer->handle());
      return is_over;
    });
    for (const TransferPtr& transfer : running_) {
      if (!transfer->is_paused || !transfer->body.empty()) continue;
      transfer->is_paused = false;
      curl().curl_easy_pause(transfer->handle(), CURLPAUSE_CONT);
    }
    admit();
    int count = 0;
    curl().curl_multi_perform(multi_, &count);
    while (const CURLMsg* message = curl().curl_multi_info_read(multi_, &count)) {
      const auto place = std::ranges::find(running_, message->easy_handle, &Transfer::handle);
      stop(*place, message->data.result);
      running_.erase(place);
    }
    admit();
    if (std::ranges::any_of(running_, &Transfer::is_stream)) changed_.notify_all();
  }

  // Only time spent here counts towards a stall, not that in which nobody wanted bytes.
  void poll(Lock& held) {
    is_driven_ = true;
    held.unlock();
    const auto start = Transfer::Clock::now();
    curl().curl_multi_poll(multi_, nullptr, 0, 20, nullptr);
    const std::chrono::duration<double> waited = Transfer::Clock::now() - start;
    held.lock();
    is_driven_ = false;
    running_.remove_if([&](const TransferPtr& transfer) {
      const bool has_stalled = transfer->stalls_after(std::min(waited.count(), 0.1));
      if (has_stalled) stop(transfer, CURLE_OPERATION_TIMEDOUT);
      return has_stalled;
    });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  int process_ = 0;
  CURLM* multi_ = nullptr;
  std::list<TransferPtr> queue_;
  std::list<TransferPtr> running_;
  bool is_driven_ = false;
};

// It is never destroyed, as files may outlive every other static object.
Engine& engine() {
  static Engine& only = *new Engine();
  return only;
}

Lock wait_for_start(const TransferPtr& transfer) {
  return engine().wait(transfer, [&] {
    return transfer->is_done || (transfer->is_stream() && !transfer->body.empty());
  });
}

}  // namespace

Download::Download(std::shared_ptr<Resource> resource, const Request& request)
    : transfer_(std::make_shared<Transfer>(std::move(resource), request)) {
  // Here they may throw, and within the engine they must not.
  stall_seconds();
  authorities();
  engine().add(transfer_);
}

Reply Download::reply() const {
  const Lock held = wait_for_start(transfer_);
  if (transfer_->error) throw Error(*transfer_->error);
  // A stream that has begun may be between two attempts.
  return transfer_->is_done || transfer_->reply().is_success() ? transfer_->reply() : Reply{200};
}

bool Download::is_stream() const {
  const Lock held = wait_for_start(transfer_);
  return transfer_->is_stream();
}

std::optional<int64_t> Download::size_of_file() const {
  const Lock held = wait_for_start(transfer_);
  return transfer_->resource().size;
}

void Download::require_success() const {
  const Lock held = wait_for_start(transfer_);
  if (transfer_->is_done) transfer_->require_success();
}

const std::string& Download::bytes() const {
  const Lock held = engine().wait(transfer_, [&] { return transfer_->is_done; });
  transfer_->require_success();
  return transfer_->body;
}

size_t Download::read_some(MutableBytes into) const {
  const Lock held = wait_for_start(transfer_);
  if (transfer_->is_done) transfer_->require_success();
  std::string& body = transfer_->body;
  const size_t count = body.copy(reinterpret_cast<char*>(into.data()), into.size());
  body.erase(0, count);
  if (body.empty() && transfer_->is_paused) engine().wake();
  return count;
}

std::string Download::text() const {
  std::string all;
  std::string piece(256 << 10, '\0');
  while (const size_t count = read_some(mutable_bytes_of(piece))) {
    check_header_size(all.size() + count);
    all.append(piece, 0, count);
  }
  return all;
}

}  // namespace tensorctl
