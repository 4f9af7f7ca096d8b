// What servers answer, and the addresses and settings that lead to them. Nothing is sent.
#include "fuzz/targets.h"
#include "fuzz/trials.h"
#include "store/remote/protocols.h"

namespace tensorctl::fuzz {
namespace {

bool run_protocols(const std::string& input) {
  const auto require_safe = [](const std::string& name) {
    if (accepts([&] { check_remote_name(name); }))
      require(!name.starts_with('/') && ("/" + name + "/").find("/../") == name.npos,
              "a name stays in its folder");
  };
  require_safe(input);
  const std::optional<ContentRange> range = parse_content_range(input);
  require(!range || (range->first >= 0 && range->first <= range->total),
          "a range lies in its file");
  const bool is_hub_path = accepts([&] { require_safe(parse_hub_path("hf://" + input).path); });
  const bool is_hub_listing = accepts([&] { parse_hub_listing(input); });
  const bool is_s3_listing = accepts([&] { parse_s3_listing(input); });
  const bool has_setting = !ini_value(input, "default", "region").empty();
  return !next_page_in(input).empty() || range || is_hub_path || is_hub_listing || is_s3_listing ||
         has_setting;
}

Seeds protocols_seeds() {
  constexpr const char* kS3Listing =
      "<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>a&amp;b</Key></Contents>"
      "<NextContinuationToken>t</NextContinuationToken></ListBucketResult>";
  return {"datasets/o/n@refs/pr/1/a/b",        "bytes 5-9/10",
          "[default]\r\nregion = x\n",         R"(<u>; rel="next")",
          R"([{"type":"file","path":"a/b"}])", kS3Listing};
}

}  // namespace

std::vector<Target> remote_targets() {
  return {
      {"protocols", run_protocols, protocols_seeds, "lib/src/store/remote/protocols",
       "json protocols"},
  };
}

}  // namespace tensorctl::fuzz
