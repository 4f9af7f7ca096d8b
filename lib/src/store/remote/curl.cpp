#include "store/remote/curl.h"

#include <fmt/core.h>

#include <memory>

#include "core/strings.h"

namespace tensorctl {

const Curl& curl() {
  static const Curl functions;
  return functions;
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(Curl::curl_url_cleanup)> parsed(curl().curl_url(),
                                                                        curl().curl_url_cleanup);
  if (!parsed || curl().curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK)
    return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl().curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(Curl::curl_free)> owner(text, curl().curl_free);
    return text != nullptr ? lower_case(text) : "";
  };
  return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST),
                     part(CURLUPART_PORT));
}

std::string percent_decoded(std::string_view text) {
  if (text.empty()) return "";
  int size = 0;
  const std::unique_ptr<char, decltype(Curl::curl_free)> decoded(
      curl().curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size),
      curl().curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<size_t>(size)};
}

}  // namespace tensorctl
