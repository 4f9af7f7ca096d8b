#include "store/remote/settings.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/fail.h"
#include "core/strings.h"
#include "store/remote/protocols.h"
#include "store/store.h"

namespace tensorctl {
namespace {

// Empty if there is no such file.
std::string setting_file(const std::string& path) {
  constexpr size_t kLargest = 16 << 20;
  if (local_store()->kind_of(path) != PathKind::kFile) return "";
  const std::unique_ptr<Source> source = local_store()->open(path);
  return std::string(without_utf8_mark(source->peek(kLargest)));
}

std::string or_else(const std::string& text, const std::string& otherwise) {
  return text.empty() ? otherwise : text;
}

// It goes into a header, which a line break would end.
std::string checked_secret(std::string secret, std::string_view what) {
  if (std::ranges::all_of(secret, [](char c) { return c >= ' ' && c < '\x7f'; })) return secret;
  fail(ErrorKind::kUsage, "{} has a line break or a character beyond ASCII; copy it again", what);
}

}  // namespace

std::string from_environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && !trim(value).empty()) return std::string(trim(value));
  }
  return "";
}

double stall_seconds() {
  double seconds = 0;
  const std::string text = or_else(from_environment({"TENSORCTL_TIMEOUT"}), "30");
  if (reads_as(text, seconds) && seconds > 0 && seconds < 1e6) return seconds;
  fail(ErrorKind::kUsage, "TENSORCTL_TIMEOUT is a number of seconds, not {}", quote(text));
}

const Authorities& authorities() {
  static const Authorities found = [] {
    std::set<std::string> files;
    for (const char* name :
         {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"})
      files.insert(from_environment({name}));
    files.erase("");
    Authorities result{.folder = from_environment({"SSL_CERT_DIR"})};
    if (files.size() == 1) result.file = *files.begin();
    for (const std::string& file : files)
      result.bundle += files.size() > 1 ? setting_file(file) + "\n" : "";
    return result;
  }();
  return found;
}

std::string hub_token() {
  const std::string cache =
      or_else(from_environment({"XDG_CACHE_HOME"}), from_environment({"HOME"}) + "/.cache");
  const std::string home = or_else(from_environment({"HF_HOME"}), cache + "/huggingface");
  std::string token = from_environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty())
    token = trim(setting_file(or_else(from_environment({"HF_TOKEN_PATH"}), home + "/token")));
  return checked_secret(std::move(token), "the Hugging Face token");
}

AwsSettings aws_settings() {
  const std::string home = from_environment({"HOME"});
  const std::string named = from_environment({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  const std::string profile = or_else(named, "default");
  const std::string credentials = setting_file(
      or_else(from_environment({"AWS_SHARED_CREDENTIALS_FILE"}), home + "/.aws/credentials"));
  const std::string config =
      setting_file(or_else(from_environment({"AWS_CONFIG_FILE"}), home + "/.aws/config"));
  const auto stored = [&](std::string_view key) {
    return or_else(ini_value(credentials, profile, key),
                   ini_value(config, profile == "default" ? profile : "profile " + profile, key));
  };
  AwsSettings settings{from_environment({"AWS_ACCESS_KEY_ID"}),
                       from_environment({"AWS_SECRET_ACCESS_KEY"}),
                       from_environment({"AWS_SESSION_TOKEN"})};
  if (settings.key.empty())
    settings = {stored("aws_access_key_id"), stored("aws_secret_access_key"),
                stored("aws_session_token")};
  if (settings.key.empty() != settings.secret.empty() || (settings.key.empty() && !named.empty())) {
    fail(ErrorKind::kUsage,
         "the AWS profile {} lacks an access key or its secret; for SSO or a role, export both as "
         "'aws configure export-credentials' prints them",
         quote(profile));
  }
  checked_secret(settings.key + settings.secret + settings.session_token, "an AWS credential");
  settings.region = or_else(from_environment({"AWS_REGION", "AWS_DEFAULT_REGION"}),
                            or_else(stored("region"), "us-east-1"));
  settings.endpoint = or_else(from_environment({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}),
                              stored("endpoint_url"));
  return settings;
}

}  // namespace tensorctl
