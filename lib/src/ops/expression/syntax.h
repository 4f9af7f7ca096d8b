// An expression as it was typed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/bytes.h"
#include "ops/compute/term.h"
#include "tensorctl/error.h"

namespace tensorctl {

inline constexpr size_t kMaxExpressionBytes = 64 << 10;
inline constexpr int kMaxExpressionDepth = 64;
inline constexpr int kMaxOperations = 256;

struct Syntax {
  enum class Kind {
    kNone,  // also an argument or a bound that is left out
    kNumber,
    kOperand,
    kList,   // or a tuple
    kCall,   // of a function or an operator
    kIndex,  // its first child is indexed by the others
    kRange,  // start, stop and step
    kEllipsis,
  };
  Kind kind = Kind::kNone;
  Range place;  // in the text
  std::string name;
  Term number;
  std::vector<Syntax> children;
  std::string keyword;  // if it is an argument that is given by name
  int depth = 1;
};

Syntax parse_expression(std::string_view text);

// The error, without its file and tensor, and with an excerpt that points at `place`.
Error pointing_at(const Error& error, std::string_view text, Range place);

}  // namespace tensorctl
