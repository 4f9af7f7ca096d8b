// What is done with an input, and the rules that must hold whatever it is.
#pragma once

#include <functional>
#include <string>

#include "tensorctl/tensorctl.h"

namespace tensorctl::fuzz {

// Throws std::logic_error unless it holds.
void require(bool holds, const std::string& rule);

// False if `body` throws an Error, which must be one printable line.
bool accepts(const std::function<void()>& body);

// A path in a folder that lasts as long as the process.
std::string scratch_path(const std::string& name);
// Returns the path.
std::string scratch_file(const std::string& name, const std::string& content);

// The bytes of a file that our own writer makes.
std::string written(const Bundle& bundle, const std::string& format, bool compress = false);

// Reads every payload. What was read must survive a trip through a .tensor file.
bool try_path(const std::string& path, const ReadOptions& options = {});

// The same from a file and from a pipe, which must not disagree.
bool try_content(const std::string& name, const std::string& content,
                 const ReadOptions& options = {});

}  // namespace tensorctl::fuzz
