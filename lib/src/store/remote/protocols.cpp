#include "store/remote/protocols.h"

#include <expat.h>

#include <algorithm>
#include <memory>

#include "core/fail.h"
#include "core/json.h"
#include "core/limits.h"
#include "core/strings.h"
#include "store/remote/curl.h"

namespace tensorctl {
namespace {

struct Expat {
  SharedLibrary library{"libexpat.so.1", "listing a bucket", "libexpat1"};
  TENSORCTL_IMPORT(library, XML_Parse);
  TENSORCTL_IMPORT(library, XML_ParserCreate);
  TENSORCTL_IMPORT(library, XML_ParserFree);
  TENSORCTL_IMPORT(library, XML_SetCharacterDataHandler);
  TENSORCTL_IMPORT(library, XML_SetElementHandler);
  TENSORCTL_IMPORT(library, XML_SetUserData);
};

struct S3Reading {
  S3Page page;
  std::string text;  // of the current element
  bool is_listing = false;
  bool is_truncated = false;

  void end(std::string_view element) {
    if (element == "Key") page.keys.push_back(text);
    if (element == "NextContinuationToken") page.next = text;
    if (element == "IsTruncated") is_truncated = text == "true";
    is_listing = element == "ListBucketResult";
  }
};

// Takes what comes before the next slash, and that slash.
std::string_view take_step(std::string_view& path) {
  const std::string_view step = path.substr(0, path.find('/'));
  path.remove_prefix(std::min(path.size(), step.size() + 1));
  return step;
}

}  // namespace

HubPath parse_hub_path(std::string_view url) {
  std::string_view rest = url.substr(std::string_view("hf://").size());
  HubPath hub{.type = "models", .revision = "main"};
  std::string_view owner = take_step(rest);
  if (owner == "models" || owner == "datasets" || owner == "spaces" || owner == "kernels") {
    hub.type = owner;
    owner = take_step(rest);
  }
  if (owner == "buckets")
    fail(ErrorKind::kUnsupported, "the hub's buckets are not read; use their S3 or HTTPS address");
  std::string_view name = take_step(rest);
  if (const size_t at = name.find('@'); at != name.npos) {
    hub.revision = percent_decoded(name.substr(at + 1));
    name = name.substr(0, at);
    if (hub.revision == "refs" && (rest.starts_with("pr/") || rest.starts_with("convert/"))) {
      hub.revision.append("/").append(take_step(rest));
      hub.revision.append("/").append(take_step(rest));
    }
  }
  if (owner.empty() || name.empty() || hub.revision.empty())
    fail(ErrorKind::kUsage,
         "a repository is written hf://OWNER/NAME, as in hf://openai-community/gpt2");
  hub.id = fmt::format("{}/{}", owner, name);
  hub.path = rest;
  hub.repository = url.substr(0, url.size() - rest.size());
  if (hub.repository.ends_with('/')) hub.repository.pop_back();
  check_remote_name(fmt::format("{}/{}/{}", hub.id, hub.revision, hub.path));
  return hub;
}

std::vector<std::string> parse_hub_listing(std::string_view json) {
  std::vector<std::string> paths;
  const JsonDocument listing(json, "the hub's listing");
  listing.root().for_each_item("the hub's listing", [&](const Json& entry) {
    if (entry.member_text("type") == "file") paths.emplace_back(entry.get("path").string("'path'"));
  });
  return paths;
}

std::string next_page_in(std::string_view links) {
  for (const std::string_view link : split(links, '<')) {
    const size_t end = link.find('>');
    if (end != link.npos && link.find("rel=\"next\"", end) != link.npos)
      return std::string(link.substr(0, end));
  }
  return "";
}

S3Page parse_s3_listing(std::string_view xml) {
  static const Expat expat;
  const std::unique_ptr<XML_ParserStruct, decltype(Expat::XML_ParserFree)> parser(
      expat.XML_ParserCreate(nullptr), expat.XML_ParserFree);
  if (!parser) throw std::bad_alloc();
  S3Reading reading;
  expat.XML_SetUserData(parser.get(), &reading);
  expat.XML_SetElementHandler(
      parser.get(),
      [](void* state, const char*, const char**) { static_cast<S3Reading*>(state)->text.clear(); },
      [](void* state, const char* element) { static_cast<S3Reading*>(state)->end(element); });
  expat.XML_SetCharacterDataHandler(parser.get(), [](void* state, const char* text, int size) {
    static_cast<S3Reading*>(state)->text.append(text, size);
  });
  // A listing has no use for entities of its own, which could unfold to any size.
  if (xml.find("<!DOCTYPE") != xml.npos ||
      expat.XML_Parse(parser.get(), xml.data(), static_cast<int>(xml.size()), 1) != XML_STATUS_OK ||
      !reading.is_listing || (reading.is_truncated && reading.page.next.empty())) {
    fail(ErrorKind::kBadInput, "the server's answer is no S3 listing; check AWS_ENDPOINT_URL");
  }
  if (!reading.is_truncated) reading.page.next.clear();
  return std::move(reading.page);
}

std::optional<ContentRange> parse_content_range(std::string_view text) {
  ContentRange range;
  const size_t dash = text.find('-');
  const size_t slash = text.find('/');
  if (!text.starts_with("bytes ") || dash > slash || slash == text.npos ||
      !reads_as(text.substr(6, dash - 6), range.first) ||
      !reads_as(text.substr(slash + 1), range.total) || range.first > range.total)
    return {};
  return range;
}

std::string ini_value(std::string_view text, std::string_view section, std::string_view key) {
  bool is_within = false;
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line = trim(whole);
    if (line.starts_with('[')) is_within = trim(line.substr(1, line.find(']') - 1)) == section;
    const size_t equals = line.find_first_of("=:");
    if (is_within && equals != line.npos && lower_case(trim(line.substr(0, equals))) == key)
      return std::string(trim(line.substr(equals + 1)));
  }
  return "";
}

void check_remote_name(std::string_view name) {
  std::vector<std::string_view> steps = split(name, '/');
  if (steps.back().empty()) steps.pop_back();
  const auto is_odd = [](std::string_view step) {
    return step.empty() || step == "." || step == "..";
  };
  if (name.size() <= kMaxNameBytes && name.find('\0') == name.npos &&
      std::ranges::none_of(steps, is_odd))
    return;
  fail(
      ErrorKind::kBadInput,
      "the name {} is no path within its folder, so it is refused; name the other files one by one",
      quote(name));
}

}  // namespace tensorctl
