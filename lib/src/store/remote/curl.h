// libcurl, which is loaded on first use.
#pragma once

#include <curl/curl.h>

#include <string>

#include "os/shared_library.h"

namespace tensorctl {

struct Curl {
  SharedLibrary library{"libcurl.so.4", "remote files", "libcurl4"};
  TENSORCTL_IMPORT(library, curl_easy_cleanup);
  TENSORCTL_IMPORT(library, curl_easy_getinfo);
  TENSORCTL_IMPORT(library, curl_easy_init);
  TENSORCTL_IMPORT(library, curl_easy_pause);
  TENSORCTL_IMPORT(library, curl_easy_setopt);
  TENSORCTL_IMPORT(library, curl_easy_strerror);
  TENSORCTL_IMPORT(library, curl_easy_unescape);
  TENSORCTL_IMPORT(library, curl_free);
  TENSORCTL_IMPORT(library, curl_multi_add_handle);
  TENSORCTL_IMPORT(library, curl_multi_info_read);
  TENSORCTL_IMPORT(library, curl_multi_init);
  TENSORCTL_IMPORT(library, curl_multi_perform);
  TENSORCTL_IMPORT(library, curl_multi_poll);
  TENSORCTL_IMPORT(library, curl_multi_remove_handle);
  TENSORCTL_IMPORT(library, curl_multi_setopt);
  TENSORCTL_IMPORT(library, curl_multi_wakeup);
  TENSORCTL_IMPORT(library, curl_slist_append);
  TENSORCTL_IMPORT(library, curl_slist_free_all);
  TENSORCTL_IMPORT(library, curl_url);
  TENSORCTL_IMPORT(library, curl_url_cleanup);
  TENSORCTL_IMPORT(library, curl_url_get);
  TENSORCTL_IMPORT(library, curl_url_set);
  TENSORCTL_IMPORT(library, curl_version_info);
};

const Curl& curl();

// "https://host:443", in lower case; empty if it is no URL.
std::string origin_of(const std::string& url);

std::string percent_decoded(std::string_view text);

}  // namespace tensorctl
