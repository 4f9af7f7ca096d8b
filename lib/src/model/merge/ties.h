// The weights that a loader ties to the input embedding, whether the model stores them or not.
#pragma once

#include "model/merge/base_model.h"

namespace tensorctl {

// By its last parts, as in "lm_head.weight".
bool is_head_name(std::string_view name);
// A head, its bias, or an input embedding such as "model.embed_tokens.weight".
bool may_be_tied(const std::string& name);

class Ties {
 public:
  // `peft_head` is what the adapters call the head's weight; empty if they do not name it.
  Ties(const BaseModel& base, const std::string& peft_head, const Context& context);

  // The names that the model leaves to its loader, each with the stored name that it is tied to.
  const std::map<std::string, std::string>& implied() const { return implied_; }
  // One of those; empty if there is none.
  std::string implied_name_for(const std::string& peft_name) const;

  // Of a stored or an implied name. Null if selection left it out.
  const Tensor* tensor(const std::string& name) const;

  // All the names of one weight, with this one.
  std::set<std::string> names_of(const std::string& name) const;

  // Whether a change to this name alone unties the model. Throws if no config.json could then
  // describe it.
  bool is_untied_by(const std::string& name) const;

 private:
  void read_config();
  void imply_head(const std::string& peft_head);
  std::string usual_head() const;

  const BaseModel& base_;
  const Context& context_;
  std::string head_;                     // if it is stored
  std::vector<std::string> embeddings_;  // that are stored
  std::string embedding_;                // the one that others are tied to, if that is clear
  std::map<std::string, std::string> implied_;
  std::string implied_head_;

  // From config.json.
  bool ties_head_ = true;
  bool states_output_scale_ = false;
  std::string architecture_;
};

}  // namespace tensorctl
