// Computing on tensors, written as in NumPy. docs/computing.md describes the language.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorctl/model_output.h"

namespace tensorctl {

struct EvalOptions {
  std::optional<DType> dtype;  // of the result; by default what torch would give
  CastOptions cast;            // for the result and for explicit casts
  std::uint64_t seed = 0;
};

// It is data: nothing in it reaches a file or a shell. The error for a mistake in it has an
// Error::excerpt().
class Expression {
 public:
  explicit Expression(std::string_view text);

  // Their names, in order of first use.
  const std::vector<std::string>& operands() const;
  // How deeply it nests: 1 for a lone operand.
  int depth() const;
  // Throws unless `given` has them all.
  void require_operands(const std::vector<std::string>& given) const;

  // A lazy, row-major tensor named "tensor". No data is read here.
  Tensor evaluate(const std::map<std::string, Tensor>& operands,
                  const EvalOptions& options = {}) const;

  struct Tree;  // for the library's own use

 private:
  std::shared_ptr<const Tree> tree_;
};

struct FunctionSummary {
  std::string group;       // "Over axes"
  std::string name;        // "sum"
  std::string parameters;  // "x, axis=, *, keepdims="
};

// All but the operators and the casts.
std::vector<FunctionSummary> list_functions();

// An expression for each tensor of a model. The source's paths are the operand x; without that, the
// first of `operands` leads. Its tensors are selected, and give the results their names.
struct ModelEval {
  // A name and a path, which may be PATH::NAME. Their tensors are looked up by name. One that is
  // chosen alone, or whose format holds only one, serves every name.
  std::vector<std::pair<std::string, std::string>> operands;
  std::vector<std::string> keep;  // patterns of names that pass through
  EvalOptions options;
};

void eval_model(const Expression& expression, const ModelSource& source, const ModelEval& settings,
                ModelOutput output, const Context& context = {});

// The same, but each batch of results goes to `visit`, which must read them before it returns.
void visit_results(const Expression& expression, const ModelSource& source,
                   const ModelEval& settings,
                   const std::function<void(const std::vector<Tensor>& results)>& visit,
                   const Context& context = {});

}  // namespace tensorctl
