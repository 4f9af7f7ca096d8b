// The hidden name of an unfinished file or folder, which a failure or a signal removes.
#pragma once

#include <csignal>
#include <functional>
#include <string>

namespace tensorctl {

// How hidden names in `folder` start. `folder` is empty or ends with a slash.
inline std::string hidden_stem(const std::string& folder) { return folder + ".tensorctl-"; }

class HiddenName {
 public:
  HiddenName() = default;
  HiddenName(const HiddenName&) = delete;
  HiddenName& operator=(const HiddenName&) = delete;
  // Removes what has the name, with all that is in it.
  ~HiddenName();

  // Tries paths that start with `stem` until `make` succeeds, or fails with an errno other than
  // EEXIST. `shown` is for that error.
  void create(const std::string& stem, const std::string& shown,
              const std::function<bool(const std::string& path)>& make);

  bool exists() const { return !path_.empty(); }
  const std::string& path() const { return path_; }

  // For once it has been renamed.
  void forget();

 private:
  std::string path_;
};

// While it lives, signals to this thread wait, so that several renames happen together.
class SignalsDeferred {
 public:
  SignalsDeferred() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsDeferred(const SignalsDeferred&) = delete;
  SignalsDeferred& operator=(const SignalsDeferred&) = delete;
  ~SignalsDeferred() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// Removes all that has a hidden name now. Safe in a signal handler.
void remove_hidden_names() noexcept;

}  // namespace tensorctl
