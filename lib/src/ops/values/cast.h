// Casting many tensors alike.
#pragma once

#include <map>
#include <tuple>

#include "tensorctl/transform.h"

namespace tensorctl {

struct CastJob;

// As cast(), but tensors of one dtype, shape and layout share their plan. A mixture of experts has
// hundreds of thousands of tensors, and a few shapes.
class Caster {
 public:
  Caster(DType to, CastOptions options) : to_(std::move(to)), options_(std::move(options)) {}

  Tensor cast(const Tensor& tensor);

 private:
  DType to_;
  CastOptions options_;
  std::map<std::tuple<std::string, Shape, std::string>, std::shared_ptr<const CastJob>> jobs_;
};

}  // namespace tensorctl
