// Many inputs at once.
#include <algorithm>

#include "core/checked.h"
#include "pipeline/executor.h"
#include "tensorctl/files.h"
#include "tensorctl/remote.h"

namespace tensorctl {
namespace {

constexpr int64_t kFilesInTask = 64;

Bundle all_parts(Input& input) {
  std::vector<Bundle> parts;
  while (std::optional<Bundle> part = input.next_part()) parts.push_back(*std::move(part));
  return merge(std::move(parts));
}

OpenedInput open_one(const InputFile& file, const ReadOptions& options, const Context& context,
                     bool may_stay_open) {
  OpenedInput opened;
  try {
    Input input(file, options, context);
    opened.first_part = may_stay_open ? input.next_part().value() : all_parts(input);
    opened.format = input.format();
    if (input.is_open()) opened.rest = std::move(input);
  } catch (const Error& error) {
    opened.error = error;
  }
  return opened;
}

}  // namespace

void open_inputs(std::span<const InputFile> files, const ReadOptions& options,
                 const std::function<void(size_t index, OpenedInput& opened)>& visit,
                 const Context& context) {
  const int64_t in_task = std::clamp<int64_t>(std::ssize(files) / 16, 1, kFilesInTask);
  // A server is waited for, which takes no CPU.
  Context waiting = context;
  if (!files.empty() && is_remote(files[0].path)) waiting.threads = remote_connections();
  run_indexed(
      waiting, ceil_div(std::ssize(files), in_task), [&](int64_t task, Workspace&) -> Commit {
        const auto first = static_cast<size_t>(task * in_task);
        auto opened = std::make_shared<std::vector<OpenedInput>>();
        // Notes wait for the commit, so that they come in the order of the inputs.
        auto notes = std::make_shared<std::vector<std::string>>();
        auto collecting = std::make_shared<bool>(true);
        Context quiet = context;
        quiet.on_note = [notes, collecting, on_note = context.on_note](const std::string& text) {
          if (*collecting) return notes->push_back(text);
          if (on_note) on_note(text);
        };
        for (size_t i = first; i < std::min(first + in_task, files.size()); ++i) {
          opened->push_back(open_one(files[i], options, quiet, i + 1 == files.size()));
        }
        return [=, &visit] {
          *collecting = false;
          for (const std::string& text : *notes) quiet.on_note(text);
          for (size_t i = 0; i < opened->size(); ++i) visit(first + i, (*opened)[i]);
        };
      });
}

Bundle load(const std::string& path, const ReadOptions& options, const Context& context) {
  return load_inputs(find_inputs(path, options, context), options, context);
}

Bundle load_inputs(std::span<const InputFile> files, const ReadOptions& options,
                   const Context& context) {
  std::vector<Bundle> parts;
  const auto keep = [&](size_t, OpenedInput& opened) {
    if (opened.error) throw Error(*opened.error);
    parts.push_back(std::move(opened.first_part));
    if (opened.rest) parts.push_back(all_parts(*opened.rest));
  };
  open_inputs(files, options, keep, context);
  return merge(std::move(parts));
}

}  // namespace tensorctl
