// From syntax to terms. Names and arguments are checked once, and shapes for each set of operands.
#include "tensorctl/expression.h"

#include <algorithm>

#include "core/fail.h"
#include "core/strings.h"
#include "ops/compute/fuse.h"
#include "ops/compute/rearrange.h"
#include "ops/expression/functions.h"
#include "ops/expression/syntax.h"
#include "pipeline/derived.h"

namespace tensorctl {

struct Expression::Tree {
  std::string text;
  Syntax root;  // the children of a call are in the order of its parameters
  std::vector<std::string> operands;
  std::map<std::string, std::vector<Range>> uses;
  std::map<std::string, Function> functions;
  bool is_one_pass = true;  // if its operands have one size
};

namespace {

template <typename Body>
decltype(auto) at_place(const Expression::Tree& tree, Range place, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    if (!error.excerpt().empty()) throw;
    throw pointing_at(error, tree.text, place);
  }
}

struct Parameter {
  std::string_view name;
  bool is_optional = false;
  bool takes_rest = false;
  bool needs_keyword = false;
};

std::vector<Parameter> parameters_of(const Function& function) {
  std::vector<Parameter> parameters;
  bool needs_keyword = false;
  for (std::string_view word : split(function.parameters, ',')) {
    word = trim(word);
    if (word == "*") {
      needs_keyword = true;
      continue;
    }
    const bool is_optional = word.ends_with('=');
    const bool takes_rest = word.starts_with('*');
    word.remove_prefix(takes_rest ? 1 : 0);
    word.remove_suffix(is_optional ? 1 : 0);
    parameters.push_back({word, is_optional, takes_rest, needs_keyword});
  }
  return parameters;
}

void put_in_order(Syntax& call, const Function& function, const Expression::Tree& tree) {
  const std::vector<Parameter> parameters = parameters_of(function);
  const auto refuse = [&](Range place, std::string_view fault) {
    const std::string cause =
        fmt::format("{}; write {}({})", fault, call.name, function.parameters);
    throw pointing_at(Error(ErrorKind::kUsage, cause), tree.text, place);
  };
  std::vector<Syntax> ordered(parameters.size());
  std::vector<bool> is_given(parameters.size());
  if (parameters.back().takes_rest) ordered.back() = {Syntax::Kind::kList, call.place};
  size_t next = 0;
  for (Syntax& argument : call.children) {
    const bool is_named = !argument.keyword.empty();
    const size_t i = is_named ? std::ranges::find(parameters, argument.keyword, &Parameter::name) -
                                    parameters.begin()
                              : next;
    if (i == parameters.size() || (!is_named && parameters[i].needs_keyword))
      refuse(argument.place,
             is_named ? "there is no such argument" : "this argument is one too many");
    if (parameters[i].takes_rest) {
      ordered[i].children.push_back(std::move(argument));
      continue;
    }
    if (is_given[i]) refuse(argument.place, "this argument is given twice");
    is_given[i] = true;
    ordered[i] = std::move(argument);
    next = is_named ? parameters.size() : next + 1;
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].is_optional || ordered[i].kind != Syntax::Kind::kNone) continue;
    if (function.group.empty())
      fail(ErrorKind::kUsage, "None is no value; it only adds an axis in an index");
    refuse(call.place, fmt::format("the argument {} is missing", parameters[i].name));
  }
  call.children = std::move(ordered);
}

void resolve(Syntax& syntax, Expression::Tree& tree) {
  if (syntax.kind == Syntax::Kind::kOperand) {
    if (!tree.uses.contains(syntax.name)) tree.operands.push_back(syntax.name);
    tree.uses[syntax.name].push_back(syntax.place);
  }
  if (syntax.kind == Syntax::Kind::kIndex) tree.is_one_pass = false;
  if (syntax.kind == Syntax::Kind::kCall) {
    at_place(tree, syntax.place, [&] {
      const Function& function = tree.functions[syntax.name] = function_named(syntax.name);
      tree.is_one_pass = tree.is_one_pass && function.is_fused;
      put_in_order(syntax, function, tree);
    });
  }
  for (Syntax& child : syntax.children) resolve(child, tree);
}

class Binder {
 public:
  Binder(const Expression::Tree& tree, const std::map<std::string, Tensor>& operands,
         const EvalOptions& options)
      : tree_(tree), options_(options) {
    for (const std::string& name : tree.operands) operands_[name] = term_of(operands.at(name));
  }

  Tensor result() {
    const Term term = bind(tree_.root);
    return narrowed(term, options_.dtype.value_or(term->dtype), options_.cast);
  }

 private:
  Term bind(const Syntax& syntax) {
    if (syntax.kind == Syntax::Kind::kNumber) return syntax.number;
    if (syntax.kind == Syntax::Kind::kOperand) return operands_.at(syntax.name);
    return at_place(tree_, syntax.place, [&] {
      if (syntax.kind == Syntax::Kind::kList) return bind_list(syntax);
      if (syntax.kind == Syntax::Kind::kIndex) return bind_index(syntax);
      if (syntax.kind != Syntax::Kind::kCall)
        fail(ErrorKind::kUsage, "None is no value; it only adds an axis in an index");
      Call call{{}, options_, random_streams_};
      for (const Syntax& child : syntax.children)
        call.arguments.push_back(child.kind == Syntax::Kind::kNone ? nullptr : bind(child));
      return tree_.functions.at(syntax.name).apply(call);
    });
  }

  void collect(const Syntax& syntax, std::span<const int64_t> shape, std::vector<Term>& numbers) {
    at_place(tree_, syntax.place, [&] {
      const bool is_list = syntax.kind == Syntax::Kind::kList;
      if (is_list == shape.empty() || (is_list && std::ssize(syntax.children) != shape[0]))
        fail(ErrorKind::kUsage, "the lists within a list must all have one length");
      if (!is_list && !numbers.emplace_back(bind(syntax))->constant)
        fail(ErrorKind::kUsage,
             "a list holds typed numbers only; the command concat joins tensors");
    });
    if (shape.empty()) return;
    for (const Syntax& child : syntax.children) collect(child, shape.subspan(1), numbers);
  }

  Term bind_list(const Syntax& list) {
    Shape shape;
    for (const Syntax* first = &list; first != nullptr && first->kind == Syntax::Kind::kList;
         first = first->children.empty() ? nullptr : first->children.data()) {
      shape.push_back(std::ssize(first->children));
    }
    std::vector<Term> numbers;
    collect(list, shape, numbers);
    const Term type = numbers.empty() ? literal(int64_t{0})
                                      : std::make_shared<const TermNode>(common_type(numbers));
    std::string bytes;
    for (const Term& number : numbers) {
      append_number(bytes, constant_as(number, type->lane));
      bytes.resize(bytes.size() - 8 + width_of(type->lane));
    }
    return term_like(type, array_of(dtype_of(type->lane), shape, memory_payload(std::move(bytes))));
  }

  Term bind_index(const Syntax& index) {
    const Term subject = bind(index.children[0]);
    const auto bound = [&](const Syntax& syntax) -> std::optional<int64_t> {
      if (syntax.kind == Syntax::Kind::kNone) return {};
      return at_place(tree_, syntax.place,
                      [&] { return integer_of(bind(syntax), "a slice's bound"); });
    };
    Slice slice;
    Term indices;
    size_t position = 0;
    for (const Syntax& entry : std::span(index.children).subspan(1)) {
      if (entry.kind == Syntax::Kind::kEllipsis) {
        slice.push_back({SliceTerm::Kind::kEllipsis});
      } else if (entry.kind == Syntax::Kind::kNone) {
        slice.push_back({SliceTerm::Kind::kNewAxis});
      } else if (entry.kind == Syntax::Kind::kRange) {
        slice.push_back({SliceTerm::Kind::kRange, bound(entry.children[0]),
                         bound(entry.children[1]), bound(entry.children[2]).value_or(1)});
      } else if (const Term term = bind(entry); term->constant) {
        slice.push_back({SliceTerm::Kind::kIndex, integer_of(term, "an index")});
      } else {
        if (indices)
          fail(ErrorKind::kUnsupported, "only one axis takes a tensor or a list of indices");
        indices = term;
        position = slice.size();
        slice.emplace_back();
      }
    }
    return indices ? taken(subject, slice, position, indices) : sliced(subject, slice);
  }

  const Expression::Tree& tree_;
  const EvalOptions& options_;
  std::map<std::string, Term> operands_;
  uint64_t random_streams_ = 0;
};

}  // namespace

Expression::Expression(std::string_view text) {
  const auto tree = std::make_shared<Tree>(Tree{std::string(text), parse_expression(text)});
  resolve(tree->root, *tree);
  tree_ = tree;
}

const std::vector<std::string>& Expression::operands() const { return tree_->operands; }

int Expression::depth() const { return tree_->root.depth; }

void Expression::require_operands(const std::vector<std::string>& given) const {
  for (const std::string& name : tree_->operands) {
    if (std::ranges::count(given, name) > 0) continue;
    const Error error =
        error_with(ErrorKind::kUsage,
                   say("there is no operand {}; give it as `Expression::evaluate(operands)={}`",
                       quote(name), name));
    throw pointing_at(error, tree_->text, tree_->uses.at(name)[0]);
  }
}

Tensor Expression::evaluate(const std::map<std::string, Tensor>& operands,
                            const EvalOptions& options) const {
  std::vector<std::string> given;
  given.reserve(operands.size());
  for (const auto& [name, tensor] : operands) given.push_back(name);
  require_operands(given);
  Tensor result = Binder(*tree_, operands, options).result();
  result.name = "tensor";
  result.source = nullptr;
  result.layout_is_incidental = false;

  // A pipe gives its bytes once, which does for any number of uses within one pass by element.
  std::vector<PayloadPtr> sources;
  std::vector<std::string> reread;
  for (const std::string& name : tree_->operands) {
    const Tensor& tensor = operands.at(name);
    const bool is_streamed =
        tree_->is_one_pass && element_count(tensor.shape) == element_count(result.shape);
    if (tensor.payload->access_pattern().once && tree_->uses.at(name).size() > 1 && !is_streamed)
      reread.push_back(name);
    sources.push_back(tensor.payload);
  }
  if (reread.empty()) return result;
  result.payload = derived(sources, result.nbytes(), "set the piped bytes aside, and evaluate",
                           [tree = tree_, operands, options, reread](const Context& context) {
                             std::map<std::string, Tensor> copies = operands;
                             for (const std::string& name : reread)
                               copies[name].payload = repeatable(context, copies[name].payload);
                             return Binder(*tree, copies, options).result().payload;
                           });
  return result;
}

}  // namespace tensorctl
