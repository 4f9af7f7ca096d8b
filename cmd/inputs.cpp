#include "inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "tensorctl/error.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

Tensor sliced_description(Tensor tensor, const Slice& slice) {
  try {
    tensor.shape = sliced_shape(tensor.shape, slice);
    tensor.layout = Layout::row_major(tensor.shape.size());
    tensor.nbytes();  // refuses a part of a quantized block
  } catch (Error& error) {
    error.add_context(tensor.origin().file, tensor.name);
    throw;
  }
  tensor.own_origin().stored_bytes.reset();  // that of the whole would mislead
  return tensor;
}

}  // namespace

Inputs::Inputs(const Arguments& arguments, Console& console, const Policy& policy)
    : console_(console),
      policy_(policy),
      options_(read_options(arguments)),
      selection_(arguments.values("--tensor"), arguments.values("--exclude")),
      slice_(parse_slice(arguments.value("--slice").value_or(""))),
      paths_(input_paths(arguments)) {
  options_.default_shape = policy.default_shape;
  if (const auto options = dequantize_options(arguments)) {
    dequantizer_.emplace(*options, console.context());
    policy_.headers_only = false;
  }
  options_.headers_only = policy_.headers_only;
  options_.verify_storages = options_.notes_unread_files = options_.keeps_leftovers = policy.audits;
  find_files();
}

void Inputs::find_files() {
  std::vector<std::vector<InputFile>> found(paths_.size());
  // "model*" names each shard beside the index or first file that already stands for it.
  std::unordered_set<std::string> shards;
  for (size_t i = 0; i < paths_.size(); ++i) {
    attempt(nullptr, [&] { found[i] = find_inputs(paths_[i], options_, console_.context()); });
    for (const InputFile& file : found[i]) {
      const bool is_shard = !file.promised.empty() || found[i][0].path == paths_[i];
      if (is_shard && file.path != paths_[i]) shards.insert(file.path);
    }
  }
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (shards.contains(paths_[i])) continue;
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
  if (policy_.finds_quantization || policy_.notes_codes) quantization_.collect(bundle.tensors);
  if (dequantizer_) dequantizer_->collect(bundle);
  seen_ += bundle.tensors.size();
  std::vector<std::string> left_out = selection_.take_out(bundle.tensors);
  selected_ += bundle.tensors.size();
  if (policy_.notes_layout && !slice_.empty()) note_layout(bundle.tensors);
  if (policy_.slice && !slice_.empty() && !dequantizer_) {
    for (Tensor& tensor : bundle.tensors) {
      tensor = policy_.headers_only ? sliced_description(tensor, slice_)
               : policy_.values     ? with_values(tensor, slice_)
                                    : repack(tensor, {.slice = slice_});
    }
  }
  return {.file = &file,
          .operand = operands_[&file - files_.data()],
          .format = std::move(format),
          .bundle = std::move(bundle),
          .left_out = std::move(left_out),
          .is_sliced = !slice_.empty()};
}

void Inputs::dequantize(Batch& batch) {
  Batch parts = std::exchange(batch, {});
  std::vector<Bundle*> bundles;
  for (Part& part : parts) bundles.push_back(&part.bundle);
  attempt(files_.empty() ? nullptr : &files_.back(), [&] {
    dequantizer_->apply(bundles, policy_.slice ? slice_ : Slice{});
    batch = std::move(parts);
    if (pipe_ && pipe_->may_continue()) return;
    dequantizer_->finish();
    if (dequantizer_->decoded() == 0) console_.note("--dequantize found no quantized tensor");
  });
}

void Inputs::note_layout(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.layout.is_row_major() || tensor.layout_is_incidental) continue;
    policy_.notes_layout = false;
    return console_.note(
        fmt::format("a slice is row-major, so tensors such as '{0}' lose their layout {1}; 'repack "
                    "--slice ... --to {1}' keeps it",
                    printable(tensor.name), tensor.layout.tag()));
  }
}

void Inputs::note_codes(const Batch& batch) {
  for (const Part& part : batch) {
    for (const Tensor& tensor : part.bundle.tensors) {
      if (quantization_.role_of(tensor).kind != QuantizedRole::Kind::kCodes) continue;
      policy_.notes_codes = false;
      return console_.note(
          "tensors such as '" + printable(tensor.name) +
          "' are quantized, so these are stored codes; for values, pass --dequantize");
    }
  }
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
  if (dequantizer_) dequantize(batch);
  if (policy_.notes_codes) note_codes(batch);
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

}  // namespace tensorctl::cmd
