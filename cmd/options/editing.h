// --rename, --strip-prefix and --set-metadata.
#pragma once

#include <map>
#include <set>

#include "inputs.h"
#include "tensorctl/select.h"

namespace tensorctl::cmd {

OptionGroup editing_options();

// What --set-metadata gives. Of two values for one key, the later wins.
std::vector<MetadataEntry> typed_metadata(const Arguments& arguments);

class Editing {
 public:
  Editing(const Arguments& arguments, Console& console);

  // For Transform::label.
  void apply(Part& part, const std::string& output);

  // Once all the parts have been seen: the rules that matched nothing.
  void write_notes() const;

 private:
  void rename(std::vector<Tensor>& tensors, FormerNames& former);
  void set_metadata(Part& part, const std::string& output);

  Console& console_;
  bool dry_run_;
  Renaming renaming_;
  std::vector<std::string> rules_;             // as they were typed
  std::map<std::string, FormerNames> former_;  // by output
  std::vector<MetadataEntry> metadata_;
  std::set<const InputFile*> seen_;
};

}  // namespace tensorctl::cmd
