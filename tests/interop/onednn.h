// oneDNN, which is a reference for results and for speed.
#pragma once

#include <oneapi/dnnl/dnnl_debug.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <stdexcept>
#include <string>

inline dnnl::memory::format_tag tag_named(const std::string& name) {
  for (int number = dnnl_a; number < dnnl_format_tag_last; ++number) {
    if (name == dnnl_fmt_tag2str(static_cast<dnnl_format_tag_t>(number))) {
      return static_cast<dnnl::memory::format_tag>(number);
    }
  }
  throw std::runtime_error("oneDNN has no tag " + name);
}
