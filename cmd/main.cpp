#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <new>

#include "console.h"
#include "parse.h"
#include "tensorctl/error.h"
#include "tensorctl/files.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

void on_signal(int number) {
  remove_unfinished_outputs();
  if (number == SIGBUS) {
    constexpr std::string_view kMessage =
        "tensorctl: an input file shrank or failed while it was being read; run again once it is "
        "complete\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(kTrouble);
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void handle_signals() {
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    // A signal that the parent ignores, as nohup does, stays ignored.
    if (std::signal(number, on_signal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  std::signal(SIGPIPE, on_signal);
  std::signal(SIGBUS, on_signal);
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
  if (invocation.command == nullptr) {
    console.print(invocation.text);
    return console.finish(kDone);
  }
  console.configure(invocation.arguments);
  return console.finish(invocation.command->run(invocation.arguments, console));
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
    console.error(error.what());
  } catch (const std::bad_alloc&) {
    console.error("out of memory; raise the limit, or lower --threads");
  } catch (const std::exception& error) {
    console.error("internal error, please report it: " + tensorctl::printable(error.what()));
  }
  return kTrouble;
}
