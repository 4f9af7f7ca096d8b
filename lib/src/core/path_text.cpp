#include "core/path_text.h"

#include <fmt/core.h>

#include <cctype>

namespace tensorctl {

bool is_descriptor_path(const std::string& path) {
  return path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

bool is_remote(std::string_view path) {
  return is_web(path) || path.starts_with("hf://") || path.starts_with("s3://");
}

bool is_web(std::string_view path) {
  return path.starts_with("https://") || path.starts_with("http://");
}

std::string percent_encoded(std::string_view text, bool keeps_slashes) {
  std::string encoded;
  for (const char c : text) {
    const bool is_plain = (c > 0 && std::isalnum(c) != 0) ||
                          std::string_view("-._~").find(c) != std::string_view::npos;
    encoded += is_plain || (keeps_slashes && c == '/')
                   ? std::string(1, c)
                   : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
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
