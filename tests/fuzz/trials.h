// What is done with an input, and the rules that must hold whatever it is.
#pragma once

#include <functional>
#include <string>

#include "tensorctl/tensorctl.h"

namespace tensorctl::fuzz {

// A thread costs more to start than an input does to run.
inline const Context kOneThread{.threads = 1};

// Throws std::logic_error unless it holds.
void require(bool holds, std::string_view rule);

// False if `body` throws an Error, which must be one printable line.
bool accepts(const std::function<void()>& body);

// A path at which there is no file, in a folder that lasts as long as the process.
std::string output_path(const std::string& name);
std::string content_of(const std::string& path);

// The bytes of a file that our own writer makes.
std::string written(const Bundle& bundle, const std::string& format, bool compress = false);

// Reads every payload. What was read must survive a trip through a .tensor file.
bool try_path(const std::string& path, const ReadOptions& options = {});

// The same from memory_file(name) and from a pipe, which must not disagree.
bool try_content(const std::string& name, const std::string& content,
                 const ReadOptions& options = {});

}  // namespace tensorctl::fuzz
