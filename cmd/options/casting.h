// --dtype and the options that go with it.
#pragma once

#include <array>

#include "inputs.h"

namespace tensorctl::cmd {

OptionGroup cast_options();

class Casting {
 public:
  explicit Casting(const Arguments& arguments);

  // Casts those of the tensors that the rules choose. Without --dtype it does nothing.
  void apply(Batch& batch, const Inputs& inputs);

  // Throws if --dtype has applied to none of the tensors so far.
  void require_effect() const;

  // Once the data has been written: what was left alone, what overflowed and what became zero.
  void write_notes(Console& console) const;

 private:
  std::string describe_left() const;

  std::optional<DType> to_;
  CastRules rules_;
  CastOptions options_;
  std::string first_file_;
  NamePatterns keeps_;
  std::array<std::int64_t, 5> counts_{};  // for each CastChoice
};

}  // namespace tensorctl::cmd
