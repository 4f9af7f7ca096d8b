// The usual faults that make a device's output differ from its reference.
#pragma once

#include <functional>
#include <vector>

#include "core/file.h"
#include "core/message.h"
#include "tensorctl/measure.h"

namespace tensorctl {

// Some elements of the expected tensor, and all of the actual one to look at.
struct Evidence {
  Tensor actual;  // row-major, as both are
  Tensor expected;
  Mapping actual_elements;  // a byte or more each
  std::vector<int64_t> positions;
  std::vector<double> values;

  double actual_at(int64_t position) const;
};

struct Suspect {
  Explanation::Cause cause = Explanation::Cause::kLayout;
  // What the actual tensor has at a position of the expected one, once this fault is undone.
  std::function<double(int64_t position)> value_at;
  std::function<Tensor()> undone;
  Message detail;
  double step = 0;  // between those values, if they were integers that are now scaled
  // The least and the most that such integers can stand for.
  double low = 0;
  double high = 0;
};

// The most likely come first. They refer to the evidence.
std::vector<Suspect> suspects_for(const Evidence& evidence);

}  // namespace tensorctl
