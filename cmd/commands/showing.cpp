#include "commands/showing.h"

#include <fmt/format.h>

namespace tensorctl::cmd {
namespace {

std::string heading_of(const Tensor& tensor, const Arguments& arguments, const Inputs& inputs) {
  std::string slice = arguments.value("--slice").value_or("");
  if (!slice.empty() && !slice.starts_with('[')) slice = "[" + slice + "]";
  try {
    return fmt::format("{}{}{}  {} {}", inputs.count() > 1 ? tensor.origin().file + ": " : "",
                       tensor.name, slice, tensor.dtype.name(),
                       to_string(sliced_shape(tensor.shape, inputs.slice())));
  } catch (Error& error) {
    error.add_context(tensor.origin().file, tensor.name);
    throw;
  }
}

}  // namespace

void show_each(const Arguments& arguments, Console& console, bool carry_on,
               const std::function<void(const Shown& shown)>& show) {
  Inputs inputs(arguments, console, {.carry_on = carry_on, .slice = false, .notes_codes = true});
  size_t tensors = 0;
  inputs.for_each_batch([&](Batch& batch) {
    for (const Part& part : batch) tensors += part.bundle.tensors.size();
    // An input that failed had tensors too, and the form of the output should not depend on that.
    const bool alone = tensors + inputs.failures() == 1;
    for (const Part& part : batch) {
      const size_t failures = inputs.failures();
      for (const Tensor& tensor : part.bundle.tensors) {
        inputs.attempt(part.file, [&] {
          show({tensor, inputs.slice(), heading_of(tensor, arguments, inputs), alone});
        });
        // Every later tensor of a broken pipe would repeat the error.
        if (part.is_pipe && inputs.failures() > failures) break;
      }
    }
  });
}

}  // namespace tensorctl::cmd
