// Choosing, renaming and grouping tensors, from their descriptions alone.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tensorctl/quantization.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// Shell wildcards (*, ?, [...]) and braces ({q,k}, {0..7}); an exact name always matches.
bool name_matches(const std::string& pattern, const std::string& name);

// Several patterns at once. Exact names cost one look-up, however many there are.
class NamePatterns {
 public:
  explicit NamePatterns(std::vector<std::string> patterns = {});

  bool empty() const { return patterns_.empty(); }
  // Whether any pattern matches. Each that does is remembered.
  bool match(const std::string& name);
  // Those that have matched nothing so far, in order.
  std::vector<std::string> unmatched() const;

 private:
  std::vector<std::string> patterns_;
  std::vector<bool> matched_;
  // With the positions of their patterns.
  std::vector<std::pair<std::string, std::size_t>> wildcards_;
  std::unordered_multimap<std::string, std::size_t> exact_;
};

// A filter that remembers what it has seen, so that it can span many inputs.
class Selection {
 public:
  // With no `include` pattern, everything is included.
  Selection(const std::vector<std::string>& include, std::vector<std::string> exclude);

  // Removes the tensors that are not selected.
  void filter(std::vector<Tensor>& tensors);
  // The same, and returns their names.
  // A tensor is also known by any `other_name`.
  std::vector<std::string> take_out(
      std::vector<Tensor>& tensors,
      const std::function<std::string(const Tensor&)>& other_name = {});

  // Throws if an include pattern has matched nothing so far, and shows near names.
  void require_matches() const;
  void note_idle_excludes(const Context& context) const;

 private:
  NamePatterns include_;
  NamePatterns exclude_;
  std::vector<std::string> seen_;  // some names, for suggestions
};

struct CastRules {
  std::vector<std::string> keep;  // patterns of names to leave alone
  bool cast_all = false;          // lifts every rule but `keep`
  // From scaled_names(), taken before any selection: a scale counts even if it is not selected.
  std::unordered_set<std::string> scaled;
  // Knows every scheme, and so makes `scaled` needless. With it, codes and companions are left.
  std::optional<Quantization> quantization;
};

// The names that have a companion among `tensors` that is named as float8's scales are.
std::unordered_set<std::string> scaled_names(const std::vector<Tensor>& tensors);

enum class CastChoice { kCast, kKept, kScalar, kOtherKind, kQuantized };

// For each tensor, whether a cast of the whole set to `to` takes it, or why not; docs/dtypes.md
// has the rules. Throws where they refuse the cast.
std::vector<CastChoice> choose_casts(const std::vector<Tensor>& tensors, const DType& to,
                                     const CastRules& rules);

// Changes a name where it stands, and returns whether it matched.
using RenameRule = std::function<bool(std::string& name)>;

// Removes `prefix`, once, from the names that start with it.
RenameRule prefix_rule(std::string prefix);

// Replaces every match of an ECMAScript regular expression. In `text`, $1, ${1} or \1 is a group,
// $0 or $& is the whole match, and $$ and \\ are those characters.
RenameRule regex_rule(const std::string& pattern, std::string_view text);

// For each name in one output, the name that it had before.
using FormerNames = std::unordered_map<std::string, std::string>;

// Rules that run in order. It remembers which have matched, so that it can span many inputs.
class Renaming {
 public:
  void add(RenameRule rule);

  // Origin::alias_of follows. Throws if a tensor would get the name of another, here or in an
  // earlier call with the same `former`.
  void apply(std::vector<Tensor>& tensors, FormerNames& former);

  // For each rule, whether it has matched any name so far.
  const std::vector<bool>& matched() const { return matched_; }

 private:
  std::string renamed(std::string name, std::vector<bool>& matched) const;

  std::vector<RenameRule> rules_;
  std::vector<bool> matched_;
};

using TensorList = std::vector<std::optional<Tensor>>;

struct TensorGroup {
  Device device;
  DType dtype;
  std::vector<TensorList> lists;     // each list's members; an empty list stays empty
  std::vector<std::size_t> indices;  // their positions in the lists that were given
};

// Splits the first list by device and dtype, and the other lists (gradients, optimizer state) at
// the same positions, as PyTorch's _group_tensors_by_device_and_dtype does. Groups come in order of
// first appearance. The first list must have a tensor at every position, and each other list must
// be empty or as long; its absent entries keep their place, and the rest must pass may_accompany.
std::vector<TensorGroup> group_by_device_and_dtype(const std::vector<TensorList>& lists);

// A companion has the device and the dtype of its leader. Or, as an optimizer's `step` may, it is
// float32 or float64 on that device or on the CPU, or bfloat16 on that device.
bool may_accompany(const Tensor& leader, const Tensor& companion);

struct FoldedName {
  std::string name;  // "layers.{0..31}.mlp.weight", which is a pattern for its members
  std::vector<std::size_t> members;
};

// Joins the names that differ only in evenly spaced numbers, and have one key. In order of first
// members.
std::vector<FoldedName> fold_names(std::span<const std::string> names,
                                   std::span<const std::string> keys);

// Its first `depth` parts, between dots and slashes.
std::string_view name_prefix(std::string_view name, std::int64_t depth);

// kHash goes by Origin::digest.
enum class GroupKey { kDevice, kDType, kLayout, kShape, kFile, kHash };

// The positions of the tensors that agree in every key. Groups come in order of first appearance,
// and members in input order.
std::vector<std::vector<std::size_t>> group_by(std::span<const Tensor> tensors,
                                               std::span<const GroupKey> keys);

}  // namespace tensorctl
