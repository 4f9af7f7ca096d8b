// The functions and operators of expressions, in one table.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "ops/compute/term.h"
#include "tensorctl/expression.h"

namespace tensorctl {

// The arguments of one call, in the order of the function's parameters.
struct Call {
  std::vector<Term> arguments;  // null where one is left out
  const EvalOptions& options;
  uint64_t& random_streams;  // how many are in use
};

struct Function {
  std::string_view group;  // empty for an operator
  std::string name;
  // As in Python: "x, axis=" has an optional one, "*" leads those given only by name, and "*shape"
  // takes any number of integers, or one list.
  std::string_view parameters;
  std::function<Term(const Call& call)> apply;
  bool is_fused = false;  // it only adds to a pass by element
};

// Also a cast, for any name of a dtype. Throws, with the nearest names, if there is none.
Function function_named(const std::string& name);

// A constant that is an integer. `what` names it in the error.
int64_t integer_of(const Term& term, std::string_view what);

}  // namespace tensorctl
