#include "inputs.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "tensorctl/error.h"

namespace tensorctl::cmd {
namespace {

void append_listed(const std::string& list, char separator, std::vector<std::string>& paths) {
  std::ifstream file(list == "-" ? "/dev/stdin" : list, std::ios::binary);
  const size_t before = paths.size();
  for (std::string path; std::getline(file, path, separator);) {
    if (separator == '\n') {
      if (paths.size() == before && path.starts_with("\xef\xbb\xbf")) path.erase(0, 3);
      if (path.ends_with('\r')) path.pop_back();
      if (path.find_first_not_of(" \t") == path.npos) continue;
      if (path.find('\0') != path.npos) {
        throw Error(ErrorKind::kUsage,
                    "the list of files has NUL bytes; if they separate the names, pass -0", list);
      }
    }
    if (!path.empty()) paths.push_back(path == "-" ? "./-" : std::move(path));
  }
  if (!file.eof()) {
    throw Error(ErrorKind::kIo, "cannot read this list of files; check the path", list);
  }
  if (paths.size() == before) {
    throw Error(ErrorKind::kBadInput, "the list of files is empty; check what made it", list);
  }
}

std::vector<std::string> input_paths(const Arguments& arguments) {
  std::vector<std::string> paths = arguments.operands;
  const std::vector<std::string> lists = arguments.values("--files-from");
  if (std::count(paths.begin(), paths.end(), "-") + std::count(lists.begin(), lists.end(), "-") >
      1) {
    fail_usage("standard input (-) can be read only once");
  }
  for (const std::string& list : lists) {
    append_listed(list, arguments.has("--null") ? '\0' : '\n', paths);
  }
  if (!paths.empty()) return paths;
  if (isatty(STDIN_FILENO) == 1) fail_usage("no input; name a file, or pipe one in");
  return {"-"};
}

Tensor sliced_description(Tensor tensor, const Slice& slice) {
  try {
    tensor.shape = sliced_shape(tensor.shape, slice);
    tensor.layout = Layout::row_major(tensor.shape.size());
    tensor.nbytes();  // refuses a part of a quantized block
  } catch (Error& error) {
    error.add_context(tensor.origin().file, tensor.name);
    throw;
  }
  Origin origin = tensor.origin();
  origin.stored_bytes.reset();  // that of the whole would mislead
  tensor.source = std::make_shared<Origin>(std::move(origin));
  return tensor;
}

}  // namespace

OptionGroup input_options() {
  return {"Input",
          {{"-t,--tensor", "GLOB", "Take only these tensors (repeatable)", true},
           {"--exclude", "GLOB", "Leave these tensors out (repeatable)", true},
           {"--slice", "INDEX", "Slice as NumPy does: '0,:,2:10:2'"},
           {"--files-from", "LIST", "Read the inputs' paths from a file, or from -", true},
           {"-0,--null", "", "Paths in lists end with NUL, not newline"},
           {"--in-format", "FORMAT", "Default: told from the content and the name"},
           {"--in-dtype", "DTYPE", "The dtype of raw bytes, text or an npy void array"},
           {"--in-bits", "N", "The width of an opaque --in-dtype"},
           {"--in-shape", "SHAPE", "The shape of raw bytes; one extent may be -1"},
           {"--in-offset", "BYTES", "Where the raw bytes start"},
           {"--in-endian", "ORDER", "Their byte order: little (default) or big"},
           {"--expand", "", "Allow a view far larger than its storage"}}};
}

ReadOptions read_options(const Arguments& arguments) {
  ReadOptions options{.format = arguments.value("--in-format").value_or(""),
                      .expand = arguments.has("--expand")};
  if (const auto dtype = arguments.value("--in-dtype")) {
    options.dtype = parse_dtype(*dtype, arguments.integer("--in-bits", 1));
  } else if (arguments.has("--in-bits")) {
    fail_usage("--in-bits is the width of an --in-dtype; give that too");
  }
  if (const auto shape = arguments.value("--in-shape")) options.shape = parse_shape(*shape);
  options.offset = arguments.integer("--in-offset", 0);
  if (const auto endian = arguments.choice("--in-endian", {"little", "big"})) {
    options.endian = static_cast<Endian>(*endian);
  }
  return options;
}

Inputs::Inputs(const Arguments& arguments, Console& console, const Policy& policy)
    : console_(console),
      policy_(policy),
      options_(read_options(arguments)),
      selection_(arguments.values("--tensor"), arguments.values("--exclude")),
      slice_(parse_slice(arguments.value("--slice").value_or(""))) {
  options_.default_shape = policy.default_shape;
  options_.headers_only = policy.headers_only;
  options_.verify_storages = policy.verify_storages;
  find_files(input_paths(arguments));
}

void Inputs::find_files(const std::vector<std::string>& paths) {
  std::vector<std::vector<InputFile>> found(paths.size());
  // "model*" names each shard beside the index or first file that already stands for it.
  std::unordered_set<std::string> shards;
  for (size_t i = 0; i < paths.size(); ++i) {
    attempt(nullptr, [&] { found[i] = find_inputs(paths[i], options_, console_.context()); });
    for (const InputFile& file : found[i]) {
      const bool is_shard = !file.promised.empty() || found[i][0].path == paths[i];
      if (is_shard && file.path != paths[i]) shards.insert(file.path);
    }
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    if (shards.contains(paths[i])) continue;
    for (InputFile& file : found[i]) {
      files_.push_back(std::move(file));
      operands_.push_back(i);
    }
  }
}

void Inputs::attempt(const InputFile* file, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    if (!policy_.carry_on || error.file() == "standard output") throw;
    policy_.on_error ? policy_.on_error(error) : console_.error(error.what());
    ++failures_;
    if (!files_.empty() && file == &files_.back()) pipe_.reset();
  }
}

Part Inputs::select(const InputFile& file, std::string format, Bundle bundle) {
  scaled_.merge(scaled_names(bundle.tensors));
  if (policy_.on_read) policy_.on_read(bundle.tensors);
  seen_ += bundle.tensors.size();
  selection_.filter(bundle.tensors);
  selected_ += bundle.tensors.size();
  if (policy_.slice && !slice_.empty()) {
    for (Tensor& tensor : bundle.tensors) {
      tensor = policy_.headers_only ? sliced_description(tensor, slice_)
               : policy_.values     ? with_values(tensor, slice_)
                                    : repack(tensor, {.slice = slice_});
    }
  }
  return {&file, operands_[&file - files_.data()], std::move(format), std::move(bundle)};
}

// A pattern may yet match in a later part of a pipe, so this waits until none can come.
void Inputs::check_selection() {
  if (checked_ || (pipe_ && pipe_->may_continue())) return;
  checked_ = true;
  if (failures_ > 0 && seen_ == 0) return;
  try {
    selection_.require_matches();
    if (seen_ > 0 && selected_ == 0) fail_usage("--exclude leaves no tensor; exclude fewer");
  } catch (Error& error) {
    if (files_.size() == 1) error.add_context(files_[0].path);
    throw;
  }
}

Batch Inputs::next_batch() {
  Batch batch;
  const auto add = [&](size_t index, OpenedInput& opened) {
    const InputFile& file = files_[index];
    attempt(&file, [&] {
      if (opened.error) throw Error(*opened.error);
      batch.push_back(select(file, opened.format, std::move(opened.first_part)));
      batch.back().is_pipe = opened.rest.has_value();
      pipe_ = std::move(opened.rest);
    });
  };
  if (!std::exchange(opened_, true)) open_inputs(files_, options_, add, console_.context());
  if (batch.empty() && pipe_) {
    attempt(&files_.back(), [&] {
      std::optional<Bundle> bundle = pipe_->next_part();
      if (!bundle) return pipe_.reset();
      batch.push_back(select(files_.back(), pipe_->format(), *std::move(bundle)));
      batch.back().is_pipe = true;
    });
  }
  check_selection();
  return batch;
}

void Inputs::for_each_batch(const std::function<void(Batch& batch)>& visit) {
  for (;;) {
    Batch batch = next_batch();
    if (batch.empty()) return;
    visit(batch);
  }
}

void Inputs::abandon_finished_pipe() {
  if (pipe_ && !pipe_->may_continue()) pipe_.reset();
}

Batch read_all(Inputs& inputs) {
  Batch parts;
  inputs.for_each_batch(
      [&](Batch& batch) { std::move(batch.begin(), batch.end(), std::back_inserter(parts)); });
  return parts;
}

SideInput load_side_input(const std::string& text, Console& console, const ReadOptions& options) {
  const size_t mark = access(text.c_str(), F_OK) == 0 ? text.npos : text.find("::");
  SideInput input{text.substr(0, mark), mark != text.npos};
  input.tensors = load(input.path, options, console.context()).tensors;
  if (!input.has_glob) return input;
  Selection selection({text.substr(mark + 2)}, {});
  selection.filter(input.tensors);
  try {
    selection.require_matches();
  } catch (Error& error) {
    error.add_context(input.path);
    throw;
  }
  return input;
}

}  // namespace tensorctl::cmd
