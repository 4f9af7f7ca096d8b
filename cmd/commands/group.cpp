#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "commands/registry.h"
#include "options/input_options.h"
#include "options/output_options.h"
#include "report/report.h"
#include "tensorctl/grouping.h"
#include "tensorctl/identity.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

using Members = Grouping::Members;

struct GroupArgs {
  std::vector<GroupKey> keys = {GroupKey::kDevice, GroupKey::kDType};
  std::vector<std::string> companions;
  std::vector<std::string> only;
  bool json = false;
  bool paths = false;
  OutputArgs output;
  InputArgs input;
};

// In the order of GroupKey.
std::vector<std::string> key_names() {
  return {"device", "dtype", "layout", "shape", "file", "hash"};
}

std::string name_of(GroupKey key) { return key_names().at(static_cast<size_t>(key)); }

Option keys_option(std::vector<GroupKey>& keys) {
  const auto store = [&keys](const std::string& text) {
    keys.clear();
    for (const std::string& name : split_commas(text)) {
      const auto key = static_cast<GroupKey>(choose("--by", name, key_names()));
      if (std::ranges::find(keys, key) == keys.end()) keys.push_back(key);
    }
  };
  return {"--by", "KEYS", "Any of device,dtype,layout,shape,file,hash", store, false, key_names()};
}

std::int64_t bytes_in(const Grouping& grouping, const Members& members) {
  std::int64_t bytes = 0;
  for (const size_t i : members) bytes = saturating_add(bytes, grouping.tensors[i].nbytes());
  return bytes;
}

std::string identity(const Tensor& tensor) {
  return identify(tensor.origin().file, tensor.name).str();
}

void print_json(const Grouping& grouping, Console& console) {
  for (const Members& members : grouping.groups) {
    JsonObject object;
    for (const GroupKey key : grouping.keys) {
      const std::string value = group_value(grouping.tensors[members[0]], key);
      key == GroupKey::kShape ? object.json(name_of(key), value) : object.text(name_of(key), value);
    }
    object.number("count", std::ssize(members))
        .number("nbytes", bytes_in(grouping, members))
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

std::string names_of(const Grouping& grouping, const Members& members) {
  constexpr size_t kMostNamed = 4;
  std::string names;
  for (const size_t i : std::span(members).first(std::min(members.size(), kMostNamed)))
    names += (names.empty() ? "" : ", ") + grouping.tensors[i].name;
  return members.size() > kMostNamed ? names + " ..." : names;
}

void print_groups(const Grouping& grouping, Console& console) {
  std::vector<std::string> titles;
  titles.reserve(grouping.keys.size());
  for (const GroupKey key : grouping.keys) titles.push_back(name_of(key));
  titles.insert(titles.end(), {">tensors", ">size", ">share"});
  for (size_t i = 0; i < grouping.companions.size(); ++i) {
    titles.push_back(fmt::format(">with {}", i + 1));
  }
  // Duplicates are of use only by name.
  const bool names_members = std::ranges::count(grouping.keys, GroupKey::kHash) > 0;
  if (names_members) titles.emplace_back("names");
  Table table(titles);
  std::int64_t total = 0;
  std::int64_t count = 0;
  for (const Members& members : grouping.groups) {
    total = saturating_add(total, bytes_in(grouping, members));
    count += std::ssize(members);
  }
  for (const Members& members : grouping.groups) {
    std::vector<std::string> cells;
    cells.reserve(titles.size());
    for (const GroupKey key : grouping.keys) {
      cells.push_back(group_value(grouping.tensors[members[0]], key));
    }
    const std::int64_t bytes = bytes_in(grouping, members);
    const double share = total == 0 ? 0 : static_cast<double>(bytes) / static_cast<double>(total);
    cells.insert(cells.end(), {std::to_string(members.size()), human_bytes(bytes),
                               fmt::format("{:.1f}%", 100 * share)});
    for (const TensorList& list : grouping.companions) {
      const auto present = [&](size_t i) { return list[i].has_value(); };
      cells.push_back(std::to_string(std::count_if(members.begin(), members.end(), present)));
    }
    if (names_members) cells.push_back(names_of(grouping, members));
    table.add(cells);
  }
  table.fit({});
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

int run_group(const GroupArgs& args, const Operands& operands, Console& console) {
  const ModelOutput output = output_of(args.output, console);
  const std::optional<std::string>& folder = output.folder;
  if (!folder && args.output.wants_tensors()) {
    fail_usage("group writes tensors only with --out-dir; give that too");
  }
  const bool hashes = std::ranges::count(args.keys, GroupKey::kHash) > 0;
  // Files that lacked an unreadable input's tensors would look whole.
  ModelReader inputs(
      source_of(args.input, operands),
      {.on_error = folder ? nullptr : console.carrying_on(), .headers_only = !folder && !hashes},
      console.context());
  ModelBatch parts = inputs.read_all();
  if (hashes) record_digests(parts, console.context());
  if (parts.empty()) return kTrouble;
  Grouping grouping = group_model(std::move(parts), args.keys);
  const ReadOptions options{.expand = args.input.source.read.expand,
                            .headers_only = !folder,
                            .consolidate = args.input.source.read.consolidate};
  for (const std::string& list : args.companions) {
    add_companions(grouping, load_side_input(list, options, console.context()));
  }
  keep_groups(grouping, args.only);
  const std::vector<Error> faults = companion_faults(grouping);
  for (const Error& fault : faults) console.finding(fault.what());
  if (folder && faults.empty()) {
    const std::string& format = output.write.format;
    write_files(group_files(grouping, *folder, format.empty() ? "tensor" : format), output,
                console.context());
  }
  if (args.paths) {
    print_paths(grouping, args.input.null_separated, console);
  } else {
    (args.json ? print_json : print_groups)(grouping, console);
  }
  return faults.empty() ? kDone : kAnswerIsNo;
}

}  // namespace

Command group_command() {
  const auto args = std::make_shared<GroupArgs>();
  return {
      "Group the tensors by device and dtype",
      kInputHelp,
      {{"Grouping",
        {keys_option(args->keys),
         list_option("--with", "PATH", "Group these too; PATH::GLOB pairs by position",
                     args->companions),
         parsed_option("--only", "VALUES", "Keep only such groups: cuda:0,float16", args->only,
                       split_commas)}},
       {"Report",
        {json_option(args->json),
         flag("--paths", "Print the members' files, for xargs", args->paths).excludes({"--json"})}},
       {"Output",
        {text_option("--out-dir", "DIR", "Write one file for each group", args->output.folder)}},
       writing_options(args->output),
       input_options(args->input)},
      {"tensorctl group model.safetensors x.npy",
       "tensorctl group model.safetensors --by dtype,shape --json",
       "tensorctl group *.npy *.safetensors --paths --only cpu,int64 -0 | xargs -0 ls -l",
       "tensorctl group model.safetensors --out-dir groups"},
      runner(args, run_group)};
}

}  // namespace tensorctl::cmd
