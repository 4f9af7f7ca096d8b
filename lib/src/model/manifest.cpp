// Manifests as text, and checking a model against one.
#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/json.h"
#include "core/limits.h"
#include "core/strings.h"
#include "tensorctl/identity.h"
#include "tensorctl/json.h"
#include "tensorctl/select.h"
#include "tensorctl/text.h"

namespace tensorctl {
namespace {

constexpr std::string_view kWholeName = "*";

Manifest::Entry parse_manifest_line(std::string_view line) {
  if (!line.starts_with('{')) {
    const size_t gap = std::min(line.find_first_of(" \t"), line.size());
    return {std::string(trim(line.substr(gap))), "", "", std::string(line.substr(0, gap))};
  }
  const JsonDocument document(line, "the line");
  const Json object = document.root();
  const std::optional<Json> shape = object.member("shape");
  return {std::string(object.get("name").string("'name'")),
          std::string(object.member_text("dtype")), shape ? to_string(shape->shape("'shape'")) : "",
          std::string(object.get("hash").string("'hash'"))};
}

// As a plain line keeps it.
std::string manifest_key(const std::string& name) { return std::string(trim(printable(name))); }

}  // namespace

std::string to_text(const Manifest& manifest, bool json) {
  std::string text;
  const auto add = [&](const Manifest::Entry& entry) {
    text += json ? JsonObject()
                       .text("name", entry.name)
                       .json("dtype", entry.dtype.empty() ? "null" : json_string(entry.dtype))
                       .json("shape", entry.shape.empty() ? "null" : entry.shape)
                       .text("hash", entry.hash)
                       .line()
                 : fmt::format("{}  {}\n", entry.hash, printable(entry.name));
  };
  for (const Manifest::Entry& entry : manifest.entries) add(entry);
  add({std::string(kWholeName), "", "", manifest.whole});
  return text;
}

Manifest parse_manifest(std::string_view text) {
  check_header_size(text.size());
  Manifest manifest;
  int64_t number = 0;
  for (const std::string_view whole_line : split(text, '\n')) {
    ++number;
    const std::string_view line = trim(whole_line);
    if (line.empty() || line.starts_with('#')) continue;
    Manifest::Entry& entry = manifest.entries.emplace_back(parse_manifest_line(line));
    check_tensor_count(manifest.entries.size() - 1);
    entry.hash = lower_case(entry.hash);
    if ((entry.hash.size() != 32 && entry.hash.size() != 64) ||
        entry.hash.size() != manifest.entries[0].hash.size() ||
        entry.hash.find_first_not_of("0123456789abcdef") != entry.hash.npos) {
      fail(ErrorKind::kBadInput,
           "line {} has no digest like the first's, of 32 or 64 hexadecimal digits; make the "
           "manifest again",
           number);
    }
  }
  if (manifest.entries.empty())
    fail(ErrorKind::kBadInput, "the manifest is empty; check the command that made it");
  manifest.algorithm =
      manifest.entries[0].hash.size() == 32 ? HashAlgorithm::kXxh3 : HashAlgorithm::kSha256;
  // It comes last, unless the lines have been sorted.
  const auto whole = std::find_if(
      manifest.entries.rbegin(), manifest.entries.rend(),
      [](const Manifest::Entry& entry) { return entry.name == kWholeName && entry.dtype.empty(); });
  if (whole == manifest.entries.rend()) return manifest;
  manifest.whole = whole->hash;
  manifest.entries.erase(std::next(whole).base());
  return manifest;
}

std::vector<Mismatch> check_manifest(const ModelSource& source, const Manifest& expected,
                                     const Context& context) {
  const Manifest actual = hash_model(source, expected.algorithm, context);
  NamePatterns include(source.include);
  NamePatterns exclude(source.exclude);
  std::multimap<std::string, const Manifest::Entry*> unmet;
  for (const Manifest::Entry& entry : expected.entries) {
    if ((include.empty() || include.match(entry.name)) && !exclude.match(entry.name))
      unmet.emplace(manifest_key(entry.name), &entry);
  }
  const bool is_all = unmet.size() == expected.entries.size();
  std::vector<Mismatch> mismatches;
  for (const Manifest::Entry& entry : actual.entries) {
    const auto [first, end] = unmet.equal_range(manifest_key(entry.name));
    if (first == end) {
      mismatches.push_back({printable(entry.name), Mismatch::Kind::kExtra});
      continue;
    }
    const Manifest::Entry& wanted = *unmet.extract(first).mapped();
    if (wanted.hash != entry.hash || (!wanted.dtype.empty() && wanted.dtype != entry.dtype) ||
        (!wanted.shape.empty() && wanted.shape != entry.shape))
      mismatches.push_back({printable(entry.name), Mismatch::Kind::kDiffers});
  }
  for (const auto& [name, entry] : unmet) mismatches.push_back({name, Mismatch::Kind::kMissing});
  std::ranges::stable_sort(mismatches, natural_less, &Mismatch::name);
  // Plain lines have no dtypes or shapes, which only the whole then shows.
  if (mismatches.empty() && is_all && !expected.whole.empty() && expected.whole != actual.whole)
    mismatches.push_back({std::string(kWholeName), Mismatch::Kind::kDiffers});
  return mismatches;
}

}  // namespace tensorctl
