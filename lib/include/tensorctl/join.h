// Joining tensors along an axis, and cutting them apart. All of it is lazy, and bit for bit.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorctl/convert.h"

namespace tensorctl {

// The pieces have one dtype, and any layouts. The result is row-major, with the first's name.
Tensor concatenate(std::span<const Tensor> pieces, std::int64_t axis);

// The same along a new axis.
Tensor stack(std::span<const Tensor> pieces, std::int64_t axis);

// Pieces of these extents along the axis. Each reads the tensor anew, which a pipe does not allow.
std::vector<Tensor> split_tensor(const Tensor& tensor, std::int64_t axis, const Shape& sizes);

// The axis for the names that match. Of several rules, the first that matches wins.
struct AxisRule {
  std::string pattern = "*";
  std::int64_t axis = 0;
};

// Names within one model. Braces in `pieces` list them in order, as in "*.{q,k,v}_proj.weight" or
// "*.experts.{0..63}.w1". What each * matches carries over to the same * of the other.
struct PiecesRule {
  std::string pieces;
  std::string whole;
};

struct ModelConcat {
  std::vector<AxisRule> axes;  // if empty, axis 0 for all
  bool stack = false;
  // Without any, each path of the source is an input, or each file or part if it has one path.
  // Tensors of one name are then joined, and one that no axis rule matches must be equal in all.
  std::vector<PiecesRule> joins;
  ModelCast cast;
};

void concat_model(const ModelSource& source, const ModelConcat& settings, ModelOutput output,
                  const Context& context = {});

struct ModelSplit {
  std::vector<AxisRule> axes;  // if empty, axis 0 for all
  // One of these three is needed, except that the pieces of `cuts` are equal by default.
  std::optional<std::int64_t> parts;
  std::optional<Shape> sizes;
  bool unstack = false;
  // Without any, the pieces go to the files 0, 1 ... in ModelOutput::folder, and a tensor that no
  // axis rule matches goes whole to each.
  std::vector<PiecesRule> cuts;
};

void split_model(const ModelSource& source, const ModelSplit& settings, ModelOutput output,
                 const Context& context = {});

}  // namespace tensorctl
