// --out-dir: an output for each input, at the same place in another tree.
#pragma once

#include <map>

#include "destination.h"
#include "tensorctl/files.h"

namespace tensorctl::cmd {

class Mirror {
 public:
  Mirror(std::string folder, WriteOptions options, Console& console);

  // Each output of a batch is checked before any is written.
  void write(Batch& batch, const Transform& transform);
  void commit();

 private:
  void protect_inputs(const Batch& batch) const;
  Destination& destination_for(const Part& part);
  // Where the index of the part's shards goes; nothing if they get none.
  std::optional<std::string> index_for(const Part& part);
  // The path of the output `name`. Throws if another source has it already.
  std::string claim(const std::string& name, const std::string& source);

  std::string folder_;
  WriteOptions options_;
  Console& console_;
  std::map<const InputFile*, Destination> destinations_;
  std::map<std::string, std::string> sources_;                         // by output path
  std::map<std::pair<size_t, std::string>, std::string> index_paths_;  // by operand and name
  std::map<std::string, std::vector<Shard>> indexes_;                  // by output path
};

}  // namespace tensorctl::cmd
