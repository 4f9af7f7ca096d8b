#include "support/sandbox.h"

#include <fmt/core.h>
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

namespace tensorctl::test {
namespace {

namespace fs = std::filesystem;

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  REQUIRE_MESSAGE(file.good(), path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

int wait_for(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

[[noreturn]] void become_shell(const std::string& command) {
  // Whatever started the tests may ignore these, and that would be inherited.
  for (const int number : {SIGINT, SIGPIPE}) std::signal(number, SIG_DFL);
  execlp("bash", "bash", "-c", command.c_str(), nullptr);
  _exit(127);
}

}  // namespace

Sandbox::Sandbox(const std::string& parent)
    : root_((parent.empty() ? fs::temp_directory_path().string() : parent) +
            "/tensorctl-test-XXXXXX") {
  REQUIRE(mkdtemp(root_.data()) != nullptr);
  fs::create_directory(path(""));
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

std::string Sandbox::write(const std::string& name, const std::string& content) const {
  fs::create_directories(fs::path(path(name)).parent_path());
  fs::remove(path(name));
  std::ofstream(path(name), std::ios::binary) << content;
  return path(name);
}

std::string Sandbox::read(const std::string& name) const { return read_file(path(name)); }

std::string Sandbox::files() const {
  std::set<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(path(""))) {
    if (!entry.is_directory()) names.insert(entry.path().string().substr(path("").size()));
  }
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : " ") + name;
  return list;
}

std::string Sandbox::command_for(const std::string& script) const {
  return fmt::format(
      "set -o pipefail; unset NO_COLOR; BIN='{}'; export TERM=xterm PATH=$BIN:$PATH SOURCE='{}'; "
      "cd '{}'\n"
      "cap_memory() {{ {}; }}\n{}",
      TENSORCTL_BIN_DIR, TENSORCTL_SOURCE_DIR, path(""), kSanitized ? ":" : "ulimit -d $1", script);
}

Result Sandbox::run(const std::string& script) const {
  const std::string command =
      fmt::format("exec </dev/null >'{0}/out' 2>'{0}/err'; {1}", root_, command_for(script));
  const pid_t child = fork();
  if (child == 0) become_shell(command);
  const int status = wait_for(child);
  return {status, read_file(root_ + "/out"), read_file(root_ + "/err")};
}

Result Sandbox::run_on_terminal(const std::string& script) const {
  const std::string command = command_for(script);
  int terminal = -1;
  const pid_t child = forkpty(&terminal, nullptr, nullptr, nullptr);
  REQUIRE(child >= 0);
  if (child == 0) become_shell(command);
  Result result;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = ::read(terminal, buffer.data(), buffer.size())) > 0;) {
    result.out.append(buffer.data(), count);
  }
  result.status = wait_for(child);
  close(terminal);
  return result;
}

std::string Sandbox::output(const std::string& script) const {
  const Result result = run("set -e; " + script);
  INFO(script, "\n", result.err);
  CHECK(result.status == 0);
  return result.out;
}

std::string Sandbox::notes(const std::string& script, const std::vector<std::string>& parts) const {
  const Result result = run(script);
  INFO(script, "\n", result.err);
  CHECK(result.status == 0);
  check_contains(result.err, parts);
  return result.out;
}

std::string with_faults(const std::string& faults) {
  return faults +
         R"sh( ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD="$BIN/libfault_injector.so" tensorctl )sh";
}

void Sandbox::refuses(const std::string& script, const std::vector<std::string>& parts) const {
  const std::string before = files();
  const Result result = run(script);
  INFO(script, "\n", result.err);
  CHECK(result.status == 2);
  CHECK(std::count(result.err.begin(), result.err.end(), '\n') == 1);
  CHECK(result.err.find("internal error") == std::string::npos);
  check_contains(result.err, parts);
  CHECK(files() == before);
}

Pipe::Pipe(const std::string& content) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  fd_ = ends[0];
  // What fits the smallest pipe needs no process.
  const bool small = content.size() <= 4096;
  if (!small) writer_ = fork();
  if (small || writer_ == 0) {
    const bool whole = ::write(ends[1], content.data(), content.size()) == std::ssize(content);
    if (!small) _exit(whole ? 0 : 1);
    REQUIRE(whole);
  }
  close(ends[1]);
}

Pipe::~Pipe() {
  close(fd_);
  if (writer_ <= 0) return;
  kill(writer_, SIGKILL);
  wait_for(writer_);
}

std::string project_path(const std::string& name) { return TENSORCTL_SOURCE_DIR "/" + name; }

std::string read_project_file(const std::string& name) { return read_file(project_path(name)); }

}  // namespace tensorctl::test
