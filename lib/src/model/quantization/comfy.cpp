#include "model/quantization/comfy.h"

#include "core/fail.h"
#include "core/json.h"
#include "model/quantization/schemes.h"

namespace tensorctl {
namespace {

constexpr int64_t kMaxMarkerBytes = 1 << 20;

// `layer` is {"format": NAME, ...}, or just the name.
std::optional<std::string> unusual_in(Json layer) {
  const std::string_view format =
      layer.type() == JsonType::kString ? layer.string("a format") : layer.member_text("format");
  const std::optional<Json> rotation = layer.member("convrot");
  const bool is_rotated = rotation && rotation->dump() != "false";
  if (format.starts_with("float8") && !is_rotated) return {};
  return fmt::format("ComfyUI's {}{}", format.empty() ? "unnamed format" : first_bytes(format, 64),
                     is_rotated ? " with convrot" : "");
}

}  // namespace

void ComfyFormats::collect(const std::vector<MetadataEntry>& metadata) {
  for (const MetadataEntry& entry : metadata) {
    if (entry.key != kComfyMetadataKey) continue;
    const JsonDocument document(entry.value, kComfyMetadataKey);
    const std::optional<Json> layers = document.root().member("layers");
    if (!layers) continue;
    layers->for_each_member("'layers'", [&](std::string_view name, Json layer) {
      if (auto format = unusual_in(layer)) unusual_[dotted(name)] = *std::move(format);
    });
  }
}

std::optional<std::string> ComfyFormats::unusual_format(std::string_view stem,
                                                        const std::optional<Tensor>& marker,
                                                        const Context& context) const {
  if (marker) {
    if (marker->nbytes() > kMaxMarkerBytes) {
      fail(ErrorKind::kLimit, "its comfy_quant is past the limit of 1 MiB; the file is damaged");
    }
    const std::vector<std::byte> bytes = read_bytes(*marker, context);
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return unusual_in(JsonDocument(text, "its comfy_quant").root());
  }
  // The metadata may leave out the model's prefix.
  for (size_t at = 0; !unusual_.empty() && at != stem.npos; at = stem.find_first_of("./", at + 1)) {
    const auto found = unusual_.find(dotted(stem.substr(std::min(at + 1, stem.size()))));
    if (found != unusual_.end()) return found->second;
  }
  return {};
}

}  // namespace tensorctl
