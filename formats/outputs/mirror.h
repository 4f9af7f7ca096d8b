// ModelOutput::folder: an output for each input, at the same place in another tree.
#pragma once

#include <map>

#include "outputs/destination.h"
#include "outputs/index_writer.h"

namespace tensorctl {

class Mirror {
 public:
  Mirror(std::string folder, ModelOutput output, Context context);

  // Those that selection has emptied get no output, unless a set of shards would lack them.
  void drop_empty_parts(ModelBatch& batch);

  // Each output of a batch is checked before any is written. A model's shards appear together,
  // with their index.
  void write(ModelBatch& batch, const ModelTransform& transform);
  void commit();

 private:
  // The shards of one index, or of one set that has none.
  struct Model {
    std::shared_ptr<Transaction> transaction = std::make_shared<Transaction>();
    std::string index;              // its path; empty if it gets none
    std::vector<ShardView> shards;  // valid until the first of them is written
    std::string index_text;
    size_t unwritten = 0;
  };
  using ModelKey = std::pair<size_t, std::string>;  // the operand, and a name within it

  static std::optional<ModelKey> key_of(const ModelPart& part);
  Model* model_of(const ModelPart& part);
  void publish(Model& model);
  void protect_inputs(const ModelBatch& batch) const;
  Destination& destination_for(const ModelPart& part);
  // Where the index of the part's shards goes; empty if they get none.
  std::string claim_index(const ModelPart& part);

  // The path of the output `name`. Throws if another source has it already.
  std::string claim(const std::string& name, const std::string& source);

  std::string folder_;
  ModelOutput output_;
  Context context_;
  std::map<const InputFile*, Destination> destinations_;
  std::map<ModelKey, Model> models_;
  std::map<std::string, std::string> sources_;  // by output path
};

}  // namespace tensorctl
