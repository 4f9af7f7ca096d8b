#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <new>

#include "options/parse.h"
#include "report/console.h"
#include "tensorctl/error.h"
#include "tensorctl/files.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

void on_signal(int number) {
  // Several threads can meet a signal at once. The first ends the process, and the rest wait.
  static std::atomic_flag ending;
  while (ending.test_and_set()) pause();
  remove_unfinished_outputs();
  if (number == SIGBUS) {
    constexpr std::string_view kMessage =
        "tensorctl: an input file shrank or failed while it was being read; run again once it is "
        "complete\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(kTrouble);
  }
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(number);
}

void handle_signals() {
  struct sigaction action {};
  action.sa_handler = on_signal;
  sigfillset(&action.sa_mask);  // a handler within a handler would wait for ever
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    // A signal that the parent ignores, as nohup does, stays ignored.
    struct sigaction before {};
    sigaction(number, nullptr, &before);
    if (before.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
  sigaction(SIGPIPE, &action, nullptr);
  sigaction(SIGBUS, &action, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);  // the write then fails, with a message
}

// Otherwise a file that we open could become standard output, and receive a report. Opened the
// wrong way round, the stand-ins fail as a closed descriptor would.
void occupy_standard_descriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

int run(int argc, const char* const* argv, Console& console) {
  const Invocation invocation = parse(argc, argv);
  if (!invocation.run) {
    console.print(invocation.text);
    return console.finish(kDone);
  }
  console.configure(invocation.general);
  return console.finish(invocation.run(invocation.operands, console));
}

}  // namespace
}  // namespace tensorctl::cmd

int main(int argc, char** argv) {
  using namespace tensorctl::cmd;
  occupy_standard_descriptors();
  handle_signals();
  Console console;
  try {
    return run(argc, argv, console);
  } catch (const tensorctl::Error& error) {
    console.error(error);
  } catch (const std::bad_alloc&) {
    console.error("out of memory; raise the limit, or lower --threads");
  } catch (const std::exception& error) {
    console.error("internal error, please report it: " + tensorctl::printable(error.what()));
  }
  return kTrouble;
}
