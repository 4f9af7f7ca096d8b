#include "commands/registry.h"

#include <algorithm>
#include <array>

namespace tensorctl::cmd {

std::vector<Command> commands_for(std::string_view first_word) {
  using Entry = std::pair<std::string_view, Command (*)()>;
  constexpr auto kCommands = std::to_array<Entry>({
      {"inspect", inspect_command},
      {"print", print_command},
      {"plot", plot_command},
      {"check", check_command},
      {"diff", diff_command},
      {"repack", repack_command},
      {"convert", convert_command},
      {"view", view_command},
      {"eval", eval_command},
      {"concat", concat_command},
      {"split", split_command},
      {"merge", merge_command},
      {"hash", hash_command},
      {"delta", delta_command},
      {"patch", patch_command},
      {"group", group_command},
      {"nonzero", nonzero_command},
      {"unique", unique_command},
      {"masked-select", masked_select_command},
      {"dtypes", dtypes_command},
      {"layouts", layouts_command},
      {"formats", formats_command},
      {"completions", completions_command},
      {"manual", manual_command},
  });
  const bool is_named = std::ranges::count(kCommands, first_word, &Entry::first) > 0;
  std::vector<Command> commands;
  for (const auto& [name, make] : kCommands) {
    if (!is_named || name == first_word) commands.emplace_back(make()).name = name;
  }
  return commands;
}

std::vector<std::string> general_examples() {
  return {
      "tensorctl inspect model.safetensors",
      "tensorctl repack x.npy --to nChw8c | tensorctl convert --dtype bf16 | tensorctl nonzero"};
}

}  // namespace tensorctl::cmd
