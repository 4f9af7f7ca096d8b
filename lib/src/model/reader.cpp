#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/fail.h"
#include "core/strings.h"
#include "store/store.h"
#include "tensorctl/model.h"
#include "tensorctl/select.h"

namespace tensorctl {
namespace {

Tensor sliced_description(Tensor tensor, const Slice& slice) {
  with_error_context(tensor, [&] {
    tensor.shape = sliced_shape(tensor.shape, slice);
    tensor.layout = Layout::row_major(tensor.shape.size());
    tensor.nbytes();  // refuses a part of a quantized block
  });
  tensor.own_origin().stored_bytes.reset();  // that of the whole would mislead
  return tensor;
}

}  // namespace

ReadOptions selective_read_options(const ModelSource& source) {
  ReadOptions options = source.read;
  // A scale may be needed though it is not selected.
  if (source.dequantize) return options;
  options.is_selected = [include = source.include,
                         exclude = source.exclude](const std::string& name) {
    const auto matches = [&](const std::string& pattern) { return name_matches(pattern, name); };
    return (include.empty() || std::ranges::any_of(include, matches)) &&
           std::ranges::none_of(exclude, matches);
  };
  return options;
}

class ModelReader::State {
 public:
  State(ModelSource source, Policy policy, Context context);

 private:
  friend class ModelReader;

  void find_files();
  void note_later_split(const std::string& path) const;
  void attempt(const InputFile* file, const std::function<void()>& step);
  ModelBatch next_batch();
  ModelPart select(const InputFile& file, std::string format, Bundle bundle);
  void dequantize(Dequantizer& dequantizer, ModelBatch& batch);
  std::vector<std::string> take_out(Bundle& bundle);
  void note_codes(const ModelBatch& batch);
  void note_layout(const std::vector<Tensor>& tensors);
  void note_empty_slice(const std::vector<Tensor>& tensors);
  void check_selection();

  ModelSource source_;
  Policy policy_;
  Context context_;
  std::vector<InputFile> files_;
  std::vector<size_t> operands_;  // for each file
  Selection selection_;
  Quantization quantization_;
  QuantizationSurvey survey_;
  std::optional<Dequantizer> dequantizer_;
  std::optional<Input> pipe_;  // the rest of the last file
  bool opened_ = false;
  bool checked_ = false;
  bool noted_empty_slice_ = false;
  size_t failures_ = 0;
  size_t seen_ = 0;
  size_t selected_ = 0;
};

ModelReader::State::State(ModelSource source, Policy policy, Context context)
    : source_(std::move(source)),
      policy_(std::move(policy)),
      context_(std::move(context)),
      selection_(source_.include, source_.exclude) {
  for (std::string& path : source_.paths) path = public_name(path);
  if (source_.dequantize) {
    dequantizer_.emplace(*source_.dequantize, context_);
    policy_.headers_only = false;
  }
  ReadOptions& options = source_.read;
  options = selective_read_options(source_);
  options.headers_only = policy_.headers_only;
  if (policy_.surveys_quantization) options.keeps_payload = is_layer_description;
  if (policy_.audits)
    options.verify_storages = options.notes_unread_files = options.keeps_leftovers = true;
  find_files();
}

void ModelReader::State::find_files() {
  std::vector<std::vector<InputFile>> found(source_.paths.size());
  // "model*" names each shard beside the index or first file that already stands for it.
  std::unordered_set<std::string> shards;
  for (size_t i = 0; i < source_.paths.size(); ++i) {
    attempt(nullptr, [&] { found[i] = find_inputs(source_.paths[i], source_.read, context_); });
    for (const InputFile& file : found[i]) {
      const bool is_shard = !file.promised.empty() || found[i][0].path == source_.paths[i];
      if (is_shard && file.path != source_.paths[i]) shards.insert(file.path);
    }
  }
  for (size_t i = 0; i < source_.paths.size(); ++i) {
    if (shards.contains(source_.paths[i])) continue;
    note_later_split(source_.paths[i]);
    for (InputFile& file : found[i]) {
      files_.push_back(std::move(file));
      operands_.push_back(i);
    }
  }
}

void ModelReader::State::note_later_split(const std::string& path) const {
  if (!path.ends_with(".gguf") || !shard_set_of(path) || path.find("-00001-of-") != path.npos)
    return;
  note(context_,
       "{} is only a later part of a split GGUF; name the part -00001 for the whole model", path);
}

void ModelReader::State::attempt(const InputFile* file, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    if (!policy_.on_error) throw;
    policy_.on_error(error);
    ++failures_;
    if (!files_.empty() && file == &files_.back()) pipe_.reset();
  }
}

std::vector<std::string> ModelReader::State::take_out(Bundle& bundle) {
  std::vector<std::string> left_out =
      selection_.take_out(bundle.tensors, [&](const Tensor& tensor) {
        return dequantizer_ ? dequantizer_->values_name(tensor) : tensor.name;
      });
  selected_ += bundle.tensors.size();
  if (!source_.slice.empty()) note_empty_slice(bundle.tensors);
  if (policy_.notes_layout && !source_.slice.empty()) note_layout(bundle.tensors);
  return left_out;
}

ModelPart ModelReader::State::select(const InputFile& file, std::string format, Bundle bundle) {
  // A report that carries on would take each entry of a sound delta for a fault.
  if (policy_.on_error && !policy_.headers_only && !bundle.tensors.empty() &&
      bundle.tensors[0].origin().delta) {
    throw Error(ErrorKind::kUsage,
                "this is a delta, which has no values of its own; apply it to the old model with "
                "the command patch",
                file.path);
  }
  if (policy_.finds_quantization || policy_.notes_codes) quantization_.collect(bundle.tensors);
  // A pipe's payload can be read once, and the caller may want it.
  if (policy_.surveys_quantization)
    survey_.collect(bundle, policy_.headers_only || input_kind(file.path) == PathKind::kFile);
  if (dequantizer_) dequantizer_->collect(bundle);
  seen_ += bundle.tensors.size();
  // Which names the values have is known only once every shard has been collected.
  std::vector<std::string> left_out = dequantizer_ ? std::vector<std::string>() : take_out(bundle);
  if (policy_.slice && !source_.slice.empty() && !dequantizer_) {
    for (Tensor& tensor : bundle.tensors) {
      tensor = policy_.headers_only ? sliced_description(tensor, source_.slice)
               : policy_.values     ? with_values(tensor, source_.slice)
                                    : repack(tensor, {.slice = source_.slice});
    }
  }
  return {.file = &file,
          .operand = operands_[&file - files_.data()],
          .format = std::move(format),
          .bundle = std::move(bundle),
          .left_out = std::move(left_out),
          .is_sliced = !source_.slice.empty()};
}

void ModelReader::State::dequantize(Dequantizer& dequantizer, ModelBatch& batch) {
  ModelBatch parts = std::exchange(batch, {});
  std::vector<Bundle*> bundles;
  for (ModelPart& part : parts) bundles.push_back(&part.bundle);
  attempt(files_.empty() ? nullptr : &files_.back(), [&] {
    dequantizer.apply(bundles, policy_.slice ? source_.slice : Slice{});
    batch = std::move(parts);
    if (pipe_ && pipe_->may_continue()) return;
    dequantizer.finish();
    if (dequantizer.decoded() == 0)
      note(context_, "`ModelSource::dequantize` found no quantized tensor");
  });
}

void ModelReader::State::note_layout(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.layout.is_row_major() || tensor.layout_is_incidental) continue;
    policy_.notes_layout = false;
    return note(context_,
                "a slice is row-major, so tensors such as {0} lose their layout {1}; "
                "`ModelSource::slice` with `repack_model(to)={1}` keeps it",
                quote(tensor.name), tensor.layout.tag());
  }
}

void ModelReader::State::note_empty_slice(const std::vector<Tensor>& tensors) {
  // Where the slice is of another shape than the stored one, it is not judged here.
  if (source_.dequantize || source_.read.default_shape || (!policy_.slice && !policy_.notes_codes))
    return;
  for (const Tensor& tensor : tensors) {
    try {
      if (noted_empty_slice_ || element_count(tensor.shape) == 0 ||
          element_count(sliced_shape(tensor.shape, source_.slice)) > 0)
        continue;
    } catch (const Error&) {
      continue;  // it is reported when the slice is taken
    }
    noted_empty_slice_ = true;
    note(context_, "the slice leaves nothing of {}, whose shape is {}", quote(tensor.name),
         to_string(tensor.shape));
  }
}

void ModelReader::State::note_codes(const ModelBatch& batch) {
  for (const ModelPart& part : batch) {
    for (const Tensor& tensor : part.bundle.tensors) {
      if (quantization_.role_of(tensor).kind != QuantizedRole::Kind::kCodes) continue;
      policy_.notes_codes = false;
      return note(context_,
                  "tensors such as {} are quantized, so these are stored codes; for values, pass "
                  "`ModelSource::dequantize`",
                  quote(tensor.name));
    }
  }
}

// A pattern may yet match in a later part of a pipe, so this waits until none can come.
void ModelReader::State::check_selection() {
  if (checked_ || (pipe_ && pipe_->may_continue())) return;
  checked_ = true;
  if (failures_ > 0 && seen_ == 0) return;
  with_error_context(files_.size() == 1 ? files_[0].path : "", {}, [&] {
    selection_.require_matches();
    if (seen_ > 0 && selected_ == 0)
      fail(ErrorKind::kUsage, "`ModelSource::exclude` leaves no tensor; exclude fewer");
  });
  selection_.note_idle_excludes(context_);
}

ModelBatch ModelReader::State::next_batch() {
  ModelBatch batch;
  const auto add = [&](size_t index, OpenedInput& opened) {
    InputFile& file = files_[index];
    // These have done their work, and would hold a second copy of every name.
    file.promised = std::vector<std::string>();
    file.is_indexed = nullptr;
    attempt(&file, [&] {
      if (opened.error) throw Error(*opened.error);
      batch.push_back(select(file, opened.format, std::move(opened.first_part)));
      batch.back().is_pipe = opened.rest.has_value();
      pipe_ = std::move(opened.rest);
    });
  };
  if (!std::exchange(opened_, true)) open_inputs(files_, source_.read, add, context_);
  if (batch.empty() && pipe_) {
    attempt(&files_.back(), [&] {
      std::optional<Bundle> bundle = pipe_->next_part();
      if (!bundle) return pipe_.reset();
      batch.push_back(select(files_.back(), pipe_->format(), *std::move(bundle)));
      batch.back().is_pipe = true;
    });
  }
  for (ModelPart& part : batch) {
    if (dequantizer_) part.left_out = take_out(part.bundle);
  }
  check_selection();
  if (dequantizer_) dequantize(*dequantizer_, batch);
  if (policy_.notes_codes) note_codes(batch);
  return batch;
}

ModelReader::ModelReader(ModelSource source, Policy policy, Context context)
    : state_(std::make_unique<State>(std::move(source), std::move(policy), std::move(context))) {}
ModelReader::ModelReader(ModelReader&&) noexcept = default;
ModelReader& ModelReader::operator=(ModelReader&&) noexcept = default;
ModelReader::~ModelReader() = default;

void ModelReader::for_each_batch(const std::function<void(ModelBatch& batch)>& visit) {
  for (;;) {
    ModelBatch batch = state_->next_batch();
    if (batch.empty()) return;
    while (state_->policy_.one_batch && state_->pipe_) {
      ModelBatch later = state_->next_batch();
      std::move(later.begin(), later.end(), std::back_inserter(batch));
    }
    visit(batch);
  }
}

ModelBatch ModelReader::read_all() {
  ModelBatch parts;
  for_each_batch(
      [&](ModelBatch& batch) { std::move(batch.begin(), batch.end(), std::back_inserter(parts)); });
  return parts;
}

void ModelReader::abandon_finished_pipe() {
  std::optional<Input>& pipe = state_->pipe_;
  if (pipe && !pipe->may_continue()) pipe.reset();
}

void ModelReader::attempt(const InputFile* file, const std::function<void()>& step) {
  state_->attempt(file, step);
}

const ModelSource& ModelReader::source() const { return state_->source_; }
const Context& ModelReader::context() const { return state_->context_; }
size_t ModelReader::file_count() const { return state_->files_.size(); }
size_t ModelReader::failures() const { return state_->failures_; }
const QuantizationSurvey& ModelReader::survey() const { return state_->survey_; }
const Quantization& ModelReader::quantization() const { return state_->quantization_; }

}  // namespace tensorctl
