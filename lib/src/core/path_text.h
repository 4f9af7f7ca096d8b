// Paths as text, and what a store can say of one.
#pragma once

#include <string>

#include "tensorctl/remote.h"

namespace tensorctl {

enum class PathKind { kMissing, kFile, kFolder, kOther };

struct FolderEntry {
  std::string name;
  bool is_folder = false;
};

// Paths such as /dev/fd/3, which name an open descriptor.
bool is_descriptor_path(const std::string& path);

// Standard input and process substitutions, whose paths say nothing about what they hold.
bool is_anonymous(const std::string& path);

// An http:// or https:// URL. Unlike other remote paths, it is percent-encoded already.
bool is_web(std::string_view path);

// As S3's signatures need it: all but letters, digits and -._~ in upper-case hexadecimal.
std::string percent_encoded(std::string_view text, bool keeps_slashes);

// With the last slash; empty for a bare name.
std::string folder_of(const std::string& path);

// The folder may or may not end with a slash.
std::string path_in(const std::string& folder, const std::string& name);

// What follows the last slash.
std::string name_of(const std::string& path);

}  // namespace tensorctl
