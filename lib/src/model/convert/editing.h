// The new names and metadata of a ModelConversion.
#pragma once

#include <map>
#include <set>

#include "tensorctl/convert.h"

namespace tensorctl {

class Editing {
 public:
  // `picks` is whether tensors are chosen by name. `on_plan` is empty unless this is a dry run.
  Editing(const ModelConversion& conversion, bool picks, TextSink on_plan);

  // For ModelTransform::label.
  void apply(ModelPart& part, const std::string& output);

  // Once all the parts have been seen: the rules that matched nothing.
  void write_notes(const Context& context) const;

 private:
  void rename(std::vector<Tensor>& tensors, FormerNames& former);
  void drop_metadata(ModelPart& part);
  void add_metadata(ModelPart& part, const std::string& output);

  bool picks_;
  TextSink on_plan_;
  NamePatterns dropped_;
  std::vector<std::string> passengers_;  // the plain values that go along with picked tensors
  Renaming renaming_;
  std::vector<std::string> rules_;             // their descriptions
  std::map<std::string, FormerNames> former_;  // by output
  Bundle added_;                               // has only metadata
  std::set<const InputFile*> seen_;
};

}  // namespace tensorctl
