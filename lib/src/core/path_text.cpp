#include "core/path_text.h"

namespace tensorctl {

bool is_descriptor_path(const std::string& path) {
  return path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

bool is_anonymous(const std::string& path) {
  return path == "-" || path == "/dev/stdin" || is_descriptor_path(path);
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::string path_in(const std::string& folder, const std::string& name) {
  return folder.empty() || folder.ends_with('/') ? folder + name : folder + "/" + name;
}

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace tensorctl
