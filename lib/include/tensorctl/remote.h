// Inputs that are elsewhere: hf://, https://, http:// and s3://. Each serves wherever the path of
// an input does. docs/remote.md has the rules.
#pragma once

#include <string>
#include <string_view>

namespace tensorctl {

bool is_remote(std::string_view path);

// The URL without its query, user and password, which may be secrets. That name then stands for
// the whole URL in this process. Any other path is returned as it is.
std::string public_name(const std::string& path);

struct RemoteOptions {
  int connections = 8;  // from 1 to 64
};

// For the whole process. Revisions, listings and sizes are learned once, so that all of a job sees
// one version; this also forgets them, for a new job.
void configure_remote(const RemoteOptions& options);

// As configured.
int remote_connections();

}  // namespace tensorctl
