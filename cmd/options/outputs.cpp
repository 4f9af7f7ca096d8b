#include "options/outputs.h"

#include <algorithm>
#include <deque>

#include "mirror.h"

namespace tensorctl::cmd {
namespace {

void write_merged(const std::string& path, const WriteOptions& options, Console& console,
                  Inputs& inputs, const Transform& transform) {
  Destination destination(path, options, console);
  inputs.for_each_batch([&](Batch& batch) {
    for (Part& part : batch) part.writer = &destination.writer();
    apply(transform, batch);
    for (Part& part : batch) {
      if (transform.label) transform.label(part, path);
      note_losses(part, path, console);
      destination.add(std::move(part.bundle));
    }
    destination.prepare();
    destination.write(false);
  });
  require_effect(transform);
  destination.commit();
}

}  // namespace

OptionGroup writing_options() {
  return {"Output",
          {{"--format", "FORMAT", "Default: told from the extension"},
           {"-z,--compress", "", "Compress (.tensor and npz)"},
           {"--level", "N", "How hard: 1 to 19, or 1 to 9 for npz"},
           {"--sidecar", "", "Describe raw output in PATH.json"},
           {"-f,--force", "", "Replace an existing file"},
           {"--dry-run", "", "Print the plan, and write nothing"}}};
}

OptionGroup output_options() {
  OptionGroup group = writing_options();
  group.options.insert(group.options.begin(),
                       {{"-o,--output", "PATH", "Where the tensors go"},
                        {"--out-dir", "DIR", "Write one output for each input"}});
  return group;
}

WriteOptions write_options(const Arguments& arguments) {
  WriteOptions options{.format = arguments.value("--format").value_or(""),
                       .force = arguments.has("--force"),
                       .sidecar = arguments.has("--sidecar"),
                       .dry_run = arguments.has("--dry-run"),
                       .compress = arguments.has("--compress") || arguments.has("--level"),
                       .keeps_nesting = arguments.has("--nested")};
  if (const auto level = arguments.integer("--level", 1)) {
    options.level = static_cast<int>(std::min<std::int64_t>(*level, 1000));
  }
  return options;
}

std::optional<std::string> output_folder(const Arguments& arguments) {
  std::optional<std::string> folder = arguments.value("--out-dir");
  // More likely an unset shell variable than a wish to write here.
  if (folder && folder->empty()) fail_usage("--out-dir is empty; write . for the current folder");
  return folder;
}

bool wants_tensors(const Arguments& arguments) {
  const OptionGroup group = output_options();
  return std::any_of(group.options.begin(), group.options.end(), [&](const Option& option) {
    const std::string key = option.names.substr(option.names.find("--"));
    return key != "--force" && arguments.has(key);
  });
}

void write_outputs(const Arguments& arguments, Console& console, Inputs& inputs,
                   const Transform& transform,
                   const std::optional<ModelFolderOptions>& model_folder) {
  arguments.forbid_with("--output", {"--out-dir"});
  WriteOptions options = write_options(arguments);
  options.model_folder = model_folder;
  const std::optional<std::string> folder = output_folder(arguments);
  if (!folder) {
    return write_merged(arguments.value("--output").value_or("-"), options, console, inputs,
                        transform);
  }
  const bool selects = arguments.has("--tensor") || arguments.has("--exclude");
  Mirror mirror(*folder, options, console);
  inputs.for_each_batch([&](Batch& batch) {
    if (selects) mirror.drop_empty_parts(batch);
    mirror.write(batch, transform);
  });
  require_effect(transform);
  mirror.commit();
}

void write_files(std::vector<std::pair<std::string, Bundle>> files, WriteOptions options,
                 Console& console) {
  options.make_folders = true;
  std::deque<Destination> destinations;
  for (auto& file : files) {
    destinations.emplace_back(file.first, options, console).add(std::move(file.second));
    destinations.back().prepare();
  }
  for (; !destinations.empty(); destinations.pop_front()) destinations.front().commit();
}

}  // namespace tensorctl::cmd
