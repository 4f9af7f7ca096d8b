// The whole program as data, from which come the parser, the help, the completions and the manual.
#pragma once

#include "options/command.h"

namespace tensorctl::cmd {

inline constexpr std::string_view kSummary =
    "Inspect, convert, compare, merge and compute on tensor files";

// Each is defined in the file of its name, and patch beside delta.
Command inspect_command();
Command print_command();
Command plot_command();
Command check_command();
Command diff_command();
Command repack_command();
Command convert_command();
Command view_command();
Command eval_command();
Command concat_command();
Command split_command();
Command merge_command();
Command hash_command();
Command delta_command();
Command patch_command();
Command group_command();
Command nonzero_command();
Command unique_command();
Command masked_select_command();
Command dtypes_command();
Command layouts_command();
Command formats_command();
Command completions_command();
Command manual_command();

// Only the command of that name, if there is one: making them all would add a fifth to the time of
// a short run.
std::vector<Command> commands_for(std::string_view first_word);

inline std::vector<Command> all_commands() { return commands_for(""); }

std::vector<std::string> general_examples();

}  // namespace tensorctl::cmd
