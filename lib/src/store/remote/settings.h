// What the environment and the user's own files say about servers.
#pragma once

#include <initializer_list>
#include <string>

namespace tensorctl {

// The first of these variables that is not empty, trimmed.
std::string from_environment(std::initializer_list<const char*> names);

// How long a server may send next to nothing.
double stall_seconds();

// The authorities that the usual variables name.
struct Authorities {
  std::string file;
  std::string bundle;  // in place of `file`, if they name several
  std::string folder;
};
const Authorities& authorities();

std::string hub_token();

struct AwsSettings {
  std::string key;  // empty for requests without a signature
  std::string secret;
  std::string session_token;
  std::string region;
  std::string endpoint;  // empty for AWS itself
};
AwsSettings aws_settings();

}  // namespace tensorctl
