#include "commands/registry.h"

namespace tensorctl::cmd {

const std::vector<Command>& all_commands() {
  static const std::vector<Command> commands = {
      inspect_command(), print_command(),   plot_command(),    check_command(),
      diff_command(),    repack_command(),  convert_command(), view_command(),
      group_command(),   nonzero_command(), unique_command(),  masked_select_command(),
      dtypes_command(),  layouts_command(), formats_command(), completions_command(),
      manual_command(),
  };
  return commands;
}

const OptionGroup& general_options() {
  static const OptionGroup group = {"General",
                                    {{"-q,--quiet", "", "Print no notes and no progress"},
                                     {"--threads", "N", "Default: the CPUs that it may use"}}};
  return group;
}

std::vector<std::string> general_examples() {
  return {
      "tensorctl inspect model.safetensors",
      "tensorctl repack x.npy --to nChw8c | tensorctl convert --dtype bf16 | tensorctl nonzero"};
}

}  // namespace tensorctl::cmd
