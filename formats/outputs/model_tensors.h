// Which of the tensors that were read make up the model, and under which names.
#pragma once

#include "tensorctl/model.h"

namespace tensorctl {

// Removes the optimizer's tensors and the like from nested checkpoints, unless that is all there
// is.
void drop_training_state(ModelBatch& batch, const Context& context);

// Gives a torch.distributed.checkpoint's tensors the names that they have in their state dict.
// Throws if they are from several.
void unwrap_state_dict(ModelPart& part, const Context& context);

// `config_from` is as config_folder() gives it.
void keep_one_of_each_tie(ModelBatch& batch, const std::optional<std::string>& config_from,
                          const Context& context);

// Says how much larger the output is for having tied weights under each name.
void note_ties(const ModelBatch& batch, const Context& context);

}  // namespace tensorctl
