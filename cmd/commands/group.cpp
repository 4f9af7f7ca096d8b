#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "commands/registry.h"
#include "grouping.h"
#include "options/outputs.h"
#include "report/report.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

std::string identity(const Tensor& tensor) {
  return identify(tensor.origin().file, tensor.name).str();
}

void print_json(const Grouping& grouping, Console& console) {
  for (const Members& members : grouping.groups) {
    JsonObject object;
    for (const GroupKey key : grouping.keys) {
      const std::string value = value_of(grouping.tensors[members[0]], key);
      key == GroupKey::kShape ? object.json(name_of(key), value) : object.text(name_of(key), value);
    }
    object.number("count", std::ssize(members))
        .number("nbytes", grouping.bytes_of(members))
        .json("indices", json_list(members, [](size_t i) { return std::to_string(i); }))
        .json("tensors",
              json_list(members, [&](size_t i) { return identity(grouping.tensors[i]); }));
    const auto members_of = [&](const TensorList& list) {
      return json_list(members, [&](size_t i) { return list[i] ? identity(*list[i]) : "null"; });
    };
    if (!grouping.companions.empty()) {
      object.json("with", json_list(grouping.companions, members_of));
    }
    console.print(object.line());
  }
}

void print_groups(const Grouping& grouping, Console& console) {
  std::vector<std::string> titles;
  titles.reserve(grouping.keys.size());
  for (const GroupKey key : grouping.keys) titles.push_back(name_of(key));
  titles.insert(titles.end(), {">tensors", ">size", ">share"});
  for (size_t i = 0; i < grouping.companions.size(); ++i) {
    titles.push_back(fmt::format(">with {}", i + 1));
  }
  Table table(titles);
  std::int64_t total = 0;
  std::int64_t count = 0;
  for (const Members& members : grouping.groups) {
    total = saturating_add(total, grouping.bytes_of(members));
    count += std::ssize(members);
  }
  for (const Members& members : grouping.groups) {
    std::vector<std::string> cells;
    cells.reserve(titles.size());
    for (const GroupKey key : grouping.keys) {
      cells.push_back(value_of(grouping.tensors[members[0]], key));
    }
    const std::int64_t bytes = grouping.bytes_of(members);
    const double share = total == 0 ? 0 : static_cast<double>(bytes) / static_cast<double>(total);
    cells.insert(cells.end(), {std::to_string(members.size()), human_bytes(bytes),
                               fmt::format("{:.1f}%", 100 * share)});
    for (const TensorList& list : grouping.companions) {
      const auto present = [&](size_t i) { return list[i].has_value(); };
      cells.push_back(std::to_string(std::count_if(members.begin(), members.end(), present)));
    }
    table.add(cells);
  }
  if (!grouping.groups.empty()) table.print(console);
  console.print(fmt::format("{}, {}, {}\n", counted(std::ssize(grouping.groups), "group"),
                            counted(count, "tensor"), human_bytes(total)));
}

void print_paths(const Grouping& grouping, bool nul, Console& console) {
  const bool for_people = Console::window().has_value();
  std::unordered_set<std::string_view> seen;
  for (const Members& members : grouping.groups) {
    for (const size_t i : members) {
      const std::string& path = grouping.tensors[i].origin().file;
      if (!seen.insert(path).second) continue;
      if (!nul && !for_people && path.find('\n') != path.npos) {
        throw Error(ErrorKind::kUsage, "the path has a newline; pass -0, and use 'xargs -0'", path);
      }
      console.print((for_people ? printable(path) : path) + (nul ? '\0' : '\n'));
    }
  }
}

// Returns whether every companion suits its leader.
bool check_companions(const Grouping& grouping, Console& console) {
  bool all_suit = true;
  for (const TensorList& list : grouping.companions) {
    for (size_t i = 0; i < list.size(); ++i) {
      const Tensor& leader = grouping.tensors[i];
      if (!list[i] || may_accompany(leader, *list[i])) continue;
      all_suit = false;
      const std::string cause =
          fmt::format("it is {} on {}, but '{}' of {} (index {}) is {} on {}; move it, or cast it",
                      list[i]->dtype.name(), to_string(list[i]->device), leader.name,
                      leader.origin().file, i, leader.dtype.name(), to_string(leader.device));
      console.finding(
          Error(ErrorKind::kUsage, cause, list[i]->origin().file, list[i]->name).what());
    }
  }
  return all_suit;
}

int run_group(const Arguments& arguments, Console& console) {
  arguments.forbid_with("--paths", {"--json"});
  const std::optional<std::string> folder = output_folder(arguments);
  if (!folder && wants_tensors(arguments)) {
    fail_usage("group writes tensors only with --out-dir; give that too");
  }
  Grouping grouping{.keys = parse_keys(arguments.value("--by").value_or("device,dtype"))};
  // Files that lacked an unreadable input's tensors would look whole.
  Inputs inputs(arguments, console, {.carry_on = !folder, .headers_only = !folder});
  Batch parts = read_all(inputs);
  if (parts.empty()) return kTrouble;
  std::vector<Bundle> rests;
  for (Part& part : parts) {
    for (Tensor& tensor : std::exchange(part.bundle.tensors, {})) {
      grouping.tensors.push_back(std::move(tensor));
    }
    if (folder) rests.push_back(std::move(part.bundle));
  }
  grouping.rest = merge(std::move(rests));
  const ReadOptions options{.expand = arguments.has("--expand"), .headers_only = !folder};
  for (const std::string& list : arguments.values("--with")) {
    grouping.companions.push_back(
        match_companions(grouping.tensors, load_side_input(list, console, options)));
  }
  grouping.groups = group_by(grouping.tensors, grouping.keys);
  if (const auto only = arguments.value("--only")) keep_only(grouping, *only);
  const bool all_suit = check_companions(grouping, console);
  if (folder && all_suit) {
    const WriteOptions writing = write_options(arguments);
    write_files(files_for(grouping, *folder, writing.format.empty() ? "tensor" : writing.format),
                writing, console);
  }
  if (arguments.has("--paths")) {
    print_paths(grouping, arguments.has("--null"), console);
  } else {
    (arguments.has("--json") ? print_json : print_groups)(grouping, console);
  }
  return all_suit ? kDone : kAnswerIsNo;
}

}  // namespace

Command group_command() {
  return {"group",
          "Group the tensors by device and dtype",
          kInputHelp,
          {{"Grouping",
            {{"--by", "KEYS", "Any of device,dtype,layout,shape,file", false, key_names()},
             {"--with", "PATH", "Split this list alike; PATH::GLOB goes by position", true},
             {"--only", "VALUES", "Keep only such groups: cuda:0,float16"}}},
           {"Report", {json_option(), {"--paths", "", "Print the members' files, for xargs"}}},
           {"Output", {{"--out-dir", "DIR", "Write one file for each group"}}},
           writing_options(),
           input_options()},
          {"tensorctl group model.safetensors x.npy",
           "tensorctl group model.safetensors --by dtype,shape --json",
           "tensorctl group *.npy *.safetensors --paths --only cpu,int64 -0 | xargs -0 ls -l",
           "tensorctl group model.safetensors --out-dir groups"},
          run_group};
}

}  // namespace tensorctl::cmd
