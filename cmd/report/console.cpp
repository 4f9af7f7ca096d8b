#include "report/console.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "options/vocabulary.h"
#include "tensorctl/error.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

using namespace std::chrono_literals;

constexpr size_t kOutputBuffer = 64 << 10;
constexpr size_t kMostNotes = 20;
constexpr std::int64_t kMostThreads = 1024;

bool is_capable_terminal(int fd) {
  const char* term = std::getenv("TERM");
  return isatty(fd) == 1 && (term == nullptr || std::string_view(term) != "dumb");
}

bool wants_colour(int fd) {
  const char* no_colour = std::getenv("NO_COLOR");
  return is_capable_terminal(fd) && (no_colour == nullptr || no_colour[0] == '\0');
}

Window window_of(int fd) {
  winsize size{};
  const bool known = ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0;
  return known ? Window{size.ws_col, size.ws_row} : Window{};
}

bool write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(fd, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd waiting{fd, POLLOUT, 0};
      poll(&waiting, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void write_message(std::string_view label, std::string_view colour, const std::string& text) {
  const bool painted = wants_colour(STDERR_FILENO);
  write_all(STDERR_FILENO, fmt::format("{}{}{} {}\n", painted ? colour : "", label,
                                       painted ? "\x1b[0m" : "", text));
}

}  // namespace

Console::Console() : colour_(wants_colour(STDOUT_FILENO)), next_bar_(Clock::now() + 500ms) {}

void Console::configure(const GeneralArgs& args) {
  quiet_ = args.quiet;
  context_.threads = static_cast<int>(std::min(args.threads, kMostThreads));
  context_.vocabulary = flag_for;
  context_.on_note = [this](const std::string& text) { note(text); };
  if (!quiet_ && isatty(STDERR_FILENO) == 1) {
    context_.on_progress = [this](std::int64_t done, std::int64_t total) {
      show_progress(done, total);
    };
  }
}

std::optional<Window> Console::window() {
  if (isatty(STDOUT_FILENO) != 1) return {};
  return window_of(STDOUT_FILENO);
}

void Console::print(std::string_view text) {
  const std::lock_guard lock(mutex_);
  if (pending_.size() + text.size() < kOutputBuffer) {
    pending_ += text;
    return;
  }
  write_pending();
  write_report(text);
}

TextSink Console::printing_after(std::string lead) {
  return [this, lead = std::move(lead)](std::string_view text) mutable {
    print(std::exchange(lead, {}));
    print(text);
  };
}

void Console::flush() {
  const std::lock_guard lock(mutex_);
  write_pending();
}

void Console::note(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (quiet_ || std::find(notes_.begin(), notes_.end(), text) != notes_.end()) return;
  if (notes_.size() < kMostNotes) {
    notes_.push_back(text);
  } else {
    ++notes_dropped_;
  }
}

std::string Console::heading(std::string_view text) const {
  return colour_ ? "\x1b[1m" + printable(text) + "\x1b[0m\n" : printable(text) + "\n";
}

void Console::error(const std::string& text) {
  {
    const std::lock_guard lock(mutex_);
    failed_ = true;
    // A pipe that ends early fails each tensor after that point in the same words.
    if (std::exchange(last_error_, text) == text) return;
  }
  finding(text);
}

void Console::error(const Error& error) {
  this->error(in_flags(error).what() + (error.excerpt().empty() ? "" : "\n" + error.excerpt()));
}

std::function<void(const Error&)> Console::carrying_on() {
  return [this](const Error& failure) {
    if (output_failed_) throw Error(failure);
    error(failure);
  };
}

void Console::finding(const std::string& text) {
  const std::lock_guard lock(mutex_);
  clear_progress();
  write_all(STDOUT_FILENO, pending_);
  pending_.clear();
  write_message("tensorctl:", "\x1b[1;31m", text);
}

int Console::finish(int status) {
  const std::lock_guard lock(mutex_);
  if (notes_dropped_ > 0) notes_.push_back(fmt::format("and {} more notes", notes_dropped_));
  if (!failed_ || !pending_.empty()) write_pending();
  clear_progress();
  return failed_ ? kTrouble : status;
}

void Console::write_report(std::string_view text) {
  if (write_all(STDOUT_FILENO, text)) return;
  output_failed_ = true;
  throw Error(ErrorKind::kIo, "cannot write: " + std::generic_category().message(errno),
              "standard output");
}

void Console::write_pending() {
  clear_progress();
  write_notes();
  write_report(std::exchange(pending_, {}));
}

void Console::write_notes() {
  for (; notes_shown_ < notes_.size(); ++notes_shown_) {
    write_message("tensorctl: note:", "\x1b[33m", printable(notes_[notes_shown_]));
  }
}

void Console::show_progress(std::int64_t done, std::int64_t total) {
  const std::lock_guard lock(mutex_);
  if (done < pass_done_ || total != pass_total_) {
    pass_start_ = Clock::now();
    pass_first_ = done;
  }
  pass_done_ = done;
  pass_total_ = total;
  if (total == 0 || Clock::now() < next_bar_) return;
  next_bar_ = Clock::now() + 100ms;
  const double share = static_cast<double>(done) / static_cast<double>(total);
  std::string figures = fmt::format(" {:3}%  {} of {}", static_cast<int>(share * 100),
                                    human_bytes(done), human_bytes(total));
  if (const std::chrono::duration<double> taken = Clock::now() - pass_start_; taken > 300ms)
    figures += fmt::format(", {}/s", human_bytes(static_cast<std::int64_t>(
                                         static_cast<double>(done - pass_first_) / taken.count())));
  const int width = std::clamp(window_of(STDERR_FILENO).columns - 48, 0, 40);
  std::string bar(static_cast<size_t>(share * width), '#');
  bar.resize(width, '-');
  write_all(STDERR_FILENO, "\r[" + bar + "]" + figures + "\x1b[K");
  bar_visible_ = true;
}

void Console::clear_progress() {
  if (bar_visible_) write_all(STDERR_FILENO, "\r\x1b[K");
  bar_visible_ = false;
}

}  // namespace tensorctl::cmd
