// Converting and repacking whole models, with the rules that keep a model whole: codes and scales
// are never cast, and shards are published with their index.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensorctl/model_output.h"
#include "tensorctl/select.h"

namespace tensorctl {

// It is an error if it applies to no tensor. A note says what it left, and what values it lost.
struct ModelCast {
  std::optional<DType> to;  // nothing is cast without it
  CastRules rules;          // their `quantization` is found from the model
  Overflow overflow = Overflow::kError;
};

struct NamedRule {
  std::string description;  // for the note that it matched no name
  RenameRule rule;
};

struct ModelConversion {
  ModelCast cast;
  std::optional<Device> device;
  std::vector<NamedRule> renames;          // run in order, after selection and the cast
  std::vector<MetadataEntry> metadata;     // to add or replace; of two for one key, the later wins
  std::vector<std::string> drop_metadata;  // patterns of the input's keys
  // By key, for `metadata`. Without one, a key keeps the type that the input declares for it.
  std::map<std::string, MetadataType> metadata_types;
  // The first that matches wins. What the cast keeps is not quantized, and the rest is then cast.
  std::vector<QuantizeRule> quantize;
};

// A model folder gets the other files of the source's folders, such as config.json.
void convert_model(const ModelSource& source, const ModelConversion& conversion, ModelOutput output,
                   const Context& context = {});

// It needs `to`, `from` or `permute`. Tensors of a rank that these do not fit pass through, unless
// that is all the tensors of an input.
struct ModelRepack {
  std::optional<LayoutName> to;
  std::optional<LayoutName> from;      // the arrays are the physical form of this layout
  std::optional<Shape> logical_shape;  // with a blocked `from`: the shape without padding
  std::optional<std::vector<int>> permute;
  std::optional<std::string> pad_value;
  ModelCast cast;
};

void repack_model(ModelSource source, const ModelRepack& settings, ModelOutput output,
                  const Context& context = {});

}  // namespace tensorctl
