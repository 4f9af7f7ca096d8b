// The texts of the protocols. Nothing here reaches a server. A page of a listing is within the
// limit on headers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/bytes.h"

namespace tensorctl {

struct HubPath {
  std::string repository;  // as typed, up to the path: "hf://datasets/org/name@v1"
  std::string type;        // "models", "datasets" ...
  std::string id;          // "org/name"
  std::string revision;
  std::string path;
};

HubPath parse_hub_path(std::string_view url);

// The paths of its files.
std::vector<std::string> parse_hub_listing(std::string_view json);

// From a Link header; empty on the last page.
std::string next_page_in(std::string_view links);

struct S3Page {
  std::vector<std::string> keys;
  std::string next;  // the token of the next page; empty on the last
};

S3Page parse_s3_listing(std::string_view xml);

struct ContentRange {
  int64_t first = 0;
  int64_t total = 0;
};

std::optional<ContentRange> parse_content_range(std::string_view text);

// From an AWS configuration file; empty if it is absent.
std::string ini_value(std::string_view text, std::string_view section, std::string_view key);

// Throws for a name that could lead out of its folder.
void check_remote_name(std::string_view name);

}  // namespace tensorctl
