// A second input, typed as PATH or as PATH::GLOB.
#pragma once

#include "report/console.h"
#include "tensorctl/files.h"

namespace tensorctl::cmd {

struct SideInput {
  std::string path;
  bool has_glob = false;
  Bundle bundle;
};

// `on_read` sees the input before the glob is applied.
SideInput load_side_input(const std::string& text, Console& console, const ReadOptions& options,
                          const std::function<void(const Bundle&)>& on_read = {});

}  // namespace tensorctl::cmd
