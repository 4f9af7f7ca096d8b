#include "commands/showing.h"

#include <fmt/format.h>

#include "report/console.h"

namespace tensorctl::cmd {
namespace {

std::string heading_of(const Tensor& tensor, std::string slice, const ModelReader& inputs) {
  if (!slice.empty() && !slice.starts_with('[')) slice = "[" + slice + "]";
  try {
    return fmt::format("{}{}{}  {} {}", inputs.file_count() > 1 ? tensor.origin().file + ": " : "",
                       tensor.name, slice, tensor.dtype.name(),
                       to_string(sliced_shape(tensor.shape, inputs.source().slice)));
  } catch (Error& error) {
    error.add_context(tensor.origin().file, tensor.name);
    throw;
  }
}

}  // namespace

void show_each(const InputArgs& args, const Operands& operands, Console& console, bool carry_on,
               const std::function<void(const Shown& shown)>& show) {
  ModelReader inputs(
      source_of(args, operands),
      {.on_error = carry_on ? console.carrying_on() : nullptr, .slice = false, .notes_codes = true},
      console.context());
  size_t tensors = 0;
  inputs.for_each_batch([&](ModelBatch& batch) {
    for (const ModelPart& part : batch) tensors += part.bundle.tensors.size();
    // An input that failed had tensors too, and the form of the output should not depend on that.
    const bool alone = tensors + inputs.failures() == 1;
    for (const ModelPart& part : batch) {
      const size_t failures = inputs.failures();
      for (const Tensor& tensor : part.bundle.tensors) {
        inputs.attempt(part.file, [&] {
          show({tensor, inputs.source().slice, heading_of(tensor, args.slice, inputs), alone});
        });
        // The reader has given the pipe up, and its later tensors with it.
        if (part.is_pipe && inputs.failures() > failures) break;
      }
    }
  });
}

}  // namespace tensorctl::cmd
