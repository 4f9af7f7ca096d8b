// A ModelCast at work, over the batches of one model.
#pragma once

#include <array>

#include "core/message.h"
#include "tensorctl/convert.h"

namespace tensorctl {

class Casting {
 public:
  explicit Casting(const ModelCast& settings);

  // Casts those of the tensors that the rules choose.
  void apply(ModelBatch& batch, const Quantization& quantization,
             const std::unordered_set<std::string>& exempt = {});

  // Throws if the cast has applied to none of the tensors so far.
  void require_effect() const;

  // Once the data has been written: what was left alone, what overflowed and what became zero.
  void write_notes(const Context& context) const;

 private:
  Message describe_left() const;

  std::optional<DType> to_;
  CastRules rules_;
  CastOptions options_;
  std::string first_file_;
  NamePatterns keeps_;
  std::array<std::int64_t, 5> counts_{};  // for each CastChoice
};

// Names each pattern that has matched no tensor.
void note_idle_keeps(const NamePatterns& keeps, const Context& context);

// Says what overflowed and what became zero in a `step`: "the cast to int8".
void note_cast_losses(const CastTally& tally, std::string_view step, const Context& context);

}  // namespace tensorctl
