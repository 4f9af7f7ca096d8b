#include <array>

#include "c/c_header.h"
#include "common/word_lists.h"
#include "containers/zstd/frames.h"
#include "core/fail.h"
#include "core/strings.h"
#include "edge/edge.h"
#include "format.h"
#include "gguf/gguf.h"
#include "npy/npy.h"
#include "npz/npz.h"
#include "onnx/onnx.h"
#include "picture/picture.h"
#include "raw/raw.h"
#include "safetensors/safetensors.h"
#include "tensor/tensor_format.h"
#include "text/text.h"
#include "torch/torch.h"

namespace tensorctl {
namespace {

// Formats with full magic numbers come first: safetensors has none, and its length can look like
// anything.
constexpr std::array kFormats = {
    &kNpyFormat,  &kGgufFormat, &kNpzFormat,  &kTorchFormat, &kSafetensorsFormat, &kTensorFormat,
    &kOnnxFormat, &kRawFormat,  &kCsvFormat,  &kTsvFormat,   &kJsonFormat,        &kTfliteFormat,
    &kPteFormat,  &kPngFormat,  &kJpegFormat, &kCFormat,
};

}  // namespace

std::span<const Format* const> all_formats() { return kFormats; }

const Format& format_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Format* format : kFormats) {
    if (format->name == lower_case(name)) return *format;
    names.emplace_back(format->name);
  }
  if (const Format* format = format_for_path("." + std::string(name))) return *format;
  fail(ErrorKind::kUsage, "unknown format {}; choose {}", quote(name), join_choices(names));
}

FormatSummary format_summary(const std::string& name) {
  const Format& format = format_named(name);
  const auto extensions = split(format.extensions, ' ');
  return {.name = std::string(format.name),
          .extensions = {extensions.begin(), extensions.end()},
          .summary = std::string(format.summary),
          .writable = format.write != nullptr,
          .compresses = format.max_level > 0,
          .many_tensors = format.many_tensors,
          .keeps_layout = format.keeps_layout,
          .keeps_device = format.keeps_device,
          .keeps_metadata = format.keeps_metadata,
          .readable = format.read != nullptr};
}

std::vector<FormatSummary> list_formats() {
  std::vector<FormatSummary> summaries;
  summaries.reserve(kFormats.size());
  for (const Format* format : kFormats)
    summaries.push_back(format_summary(std::string(format->name)));
  return summaries;
}

std::string path_for_format(const std::string& path, const std::string& format_name) {
  const Format& format = format_named(format_name);
  std::string plain = without_zstd_suffix(path);
  if (format_for_path(plain) == &format) return plain;
  const bool has_extension = format_for_path(plain) != nullptr || plain.ends_with(".bin");
  const std::string stem = has_extension ? plain.substr(0, plain.rfind('.')) : plain;
  return stem + std::string(split(format.extensions, ' ')[0]);
}

const Format* format_for_path(std::string_view path) {
  const std::string lower = lower_case(path);
  for (const Format* format : kFormats) {
    if (ends_with_any(lower, format->extensions)) return format;
  }
  return nullptr;
}

}  // namespace tensorctl
