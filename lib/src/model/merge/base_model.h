// Finding the weights that an adapter's keys stand for.
#pragma once

#include <map>
#include <set>

#include "tensorctl/model.h"

namespace tensorctl {

// By its last parts: "lm_head.weight", and "model.embed_tokens.weight".
bool is_head_name(std::string_view name);
bool is_embedding_name(std::string_view name);

class BaseModel {
 public:
  // It points into the batch, which must not change its size.
  BaseModel(ModelBatch& batch, const Context& context);

  // Each of these two is empty if the model lacks it. A tensor that selection left out has a name.
  std::string name_for(const std::string& peft_name) const;
  std::string name_for_stem(const std::string& kohya_stem);

  // Null if selection left it out.
  Tensor* tensor(const std::string& name) const;

  // The stored names of one weight: this one if it is stored, and those that are tied to it.
  std::vector<std::string> tied_names(const std::string& name) const;

  // The input embedding, if the model stores no head because it is tied to that; otherwise empty.
  const std::string& stands_for_head() const { return stands_for_head_; }

 private:
  std::optional<bool> config_ties() const;

  const Context& context_;
  std::map<std::string, Tensor*> tensors_;
  std::set<std::string> first_parts_;              // of names, with their dots
  std::multimap<std::string, std::string> stems_;  // made on first use
  std::string folder_;
  std::string head_;
  std::string embedding_;  // empty unless there is exactly one
  std::string stands_for_head_;
};

}  // namespace tensorctl
