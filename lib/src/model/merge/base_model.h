// Finding the weights that an adapter's keys stand for.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "tensorctl/model.h"

namespace tensorctl {

class BaseModel {
 public:
  // It points into the batch, which must not change its size.
  explicit BaseModel(ModelBatch& batch);

  // Each of these two is empty if the model lacks it. A tensor that selection left out has a name.
  std::string name_for(const std::string& peft_name) const;
  std::string name_for_stem(const std::string& kohya_stem);

  // Null if selection left it out.
  Tensor* tensor(const std::string& name) const { return tensors_.at(name); }
  const std::map<std::string, Tensor*>& tensors() const { return tensors_; }
  bool has(const std::string& name) const { return tensors_.contains(name); }

  // Where its config.json would be. A pipe has no such place.
  const std::optional<std::string>& folder() const { return folder_; }

 private:
  std::map<std::string, Tensor*> tensors_;
  std::set<std::string> first_parts_;              // of names, with their dots
  std::multimap<std::string, std::string> stems_;  // made on first use
  std::optional<std::string> folder_;
};

}  // namespace tensorctl
