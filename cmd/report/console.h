// All that the program prints: reports on standard output; notes, errors and the progress bar on
// standard error. Safe to call from any thread.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include "options/command.h"
#include "tensorctl/tensor.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {

struct Window {
  int columns = 80;
  int rows = 24;
};

class Console {
 public:
  Console();

  void configure(const GeneralArgs& args);

  // For library calls: it routes their notes and progress here.
  const Context& context() const { return context_; }

  // Whether standard output may have colour.
  bool colour() const { return colour_; }
  // The size of the terminal that standard output is, in characters; nothing if it is none.
  static std::optional<Window> window();

  // A printable line, in bold if there is colour.
  std::string heading(std::string_view text) const;

  void print(std::string_view text);
  // Prints `lead` only with the first text, so that work that fails at once prints nothing.
  TextSink printing_after(std::string lead);
  void flush();

  // Notes wait until output is flushed or the command has succeeded, so that a refusal is one line.
  void note(const std::string& text);

  // The command may carry on, but it will end with kTrouble.
  void error(const std::string& text);
  void error(const Error& error);
  // For ModelReader::Policy::on_error. It throws once standard output has failed.
  std::function<void(const Error&)> carrying_on();

  // Says, as an error would, why the answer is no.
  void finding(const std::string& text);

  // Flushes everything, and returns the exit status.
  int finish(int status);

 private:
  using Clock = std::chrono::steady_clock;

  void show_progress(std::int64_t done, std::int64_t total);
  void clear_progress();
  void write_report(std::string_view text);
  void write_pending();
  void write_notes();

  std::mutex mutex_;
  Context context_;
  bool quiet_ = false;
  bool colour_;
  bool failed_ = false;
  std::atomic<bool> output_failed_ = false;
  std::string last_error_;
  std::string pending_;  // for standard output
  std::vector<std::string> notes_;
  size_t notes_shown_ = 0;
  size_t notes_dropped_ = 0;
  Clock::time_point next_bar_;
  // Of the current pass over the data, for its rate.
  Clock::time_point pass_start_;
  std::int64_t pass_first_ = 0;
  std::int64_t pass_done_ = 0;
  std::int64_t pass_total_ = 0;
  bool bar_visible_ = false;
};

}  // namespace tensorctl::cmd
