// A temporary folder in which shell commands run with the built binary on their PATH.
#pragma once

#include "support/checks.h"

namespace tensorctl::test {

inline constexpr bool kSanitized = TENSORCTL_SANITIZED;

struct Result {
  int status = 0;
  std::string out;
  std::string err;
};

class Sandbox {
 public:
  explicit Sandbox(const std::string& parent = "");
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  std::string path(const std::string& name) const { return root_ + "/work/" + name; }
  // Returns the path.
  std::string write(const std::string& name, const std::string& content) const;
  std::string read(const std::string& name) const;
  // The names in the folder, sorted and separated by spaces, hidden ones too.
  std::string files() const;

  // With bash and pipefail. $SOURCE is the project's folder and $BIN the binary's. `cap_memory KIB`
  // is `ulimit -d`, except under a sanitizer, whose shadow memory would count.
  Result run(const std::string& script) const;
  // With all three standard streams on one terminal; all that it showed is in `out`.
  Result run_on_terminal(const std::string& script) const;

  // Checks that the script succeeds, and returns its standard output.
  std::string output(const std::string& script) const;
  // Checks that the script succeeds and that its notes have all the `parts`; returns its output.
  std::string notes(const std::string& script, const std::vector<std::string>& parts) const;
  // Checks for status 2, one line of error with all the `parts`, and no file made or removed.
  void refuses(const std::string& script, const std::vector<std::string>& parts) const;

 private:
  std::string command_for(const std::string& script) const;

  std::string root_;
};

// Opens as a path, and delivers `content` through a pipe.
class Pipe {
 public:
  explicit Pipe(const std::string& content);
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  std::string path() const { return "/dev/fd/" + std::to_string(fd_); }

 private:
  int fd_ = -1;
  int writer_ = -1;  // a process
};

// The start of a command that runs under the fault injector, with these of its settings.
std::string with_faults(const std::string& faults);

std::string project_path(const std::string& name);
std::string read_project_file(const std::string& name);

}  // namespace tensorctl::test
