#include "model/convert/file_type.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/checked.h"
#include "tensorctl/metadata.h"

namespace tensorctl {
namespace {

// llama.cpp's numbers for files, which are not those for tensors.
constexpr auto kFileTypes = std::to_array<std::pair<std::string_view, int>>({{"float32", 0},
                                                                             {"float16", 1},
                                                                             {"q4_0", 2},
                                                                             {"q4_1", 3},
                                                                             {"q8_0", 7},
                                                                             {"q5_0", 8},
                                                                             {"q5_1", 9},
                                                                             {"q4_k", 15},
                                                                             {"q5_k", 17},
                                                                             {"q6_k", 18},
                                                                             {"bfloat16", 32}});

}  // namespace

void update_file_type(ModelBatch& batch) {
  std::map<std::string, int64_t> elements;  // by dtype
  bool has_blocks = false;
  for (const ModelPart& part : batch) {
    for (const Tensor& tensor : part.bundle.tensors) {
      has_blocks = has_blocks || tensor.dtype.block() > 1;
      if (tensor.shape.size() > 1)
        elements[tensor.dtype.name()] =
            checked_add(elements[tensor.dtype.name()], element_count(tensor.shape));
    }
  }
  if (elements.empty()) return;
  const auto* const known = std::ranges::find(
      kFileTypes,
      std::ranges::max_element(elements, {}, &decltype(elements)::value_type::second)->first,
      &decltype(kFileTypes)::value_type::first);
  const MetadataType type{MetadataType::Kind::kUint32};
  for (ModelPart& part : batch) {
    Bundle& bundle = part.bundle;
    if (known == kFileTypes.end() || part.writer->format() == "safetensors" ||
        find_metadata(bundle, "general.architecture") == nullptr)
      continue;
    if (has_blocks) set_metadata(bundle, "general.quantization_version", "2", type);
    if (has_blocks || find_metadata(bundle, "general.file_type") != nullptr)
      set_metadata(bundle, "general.file_type", std::to_string(known->second), type);
  }
}

}  // namespace tensorctl
