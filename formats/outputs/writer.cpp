// Chooses an output's format, and applies the rules that all formats share.
#include <algorithm>

#include "common/names.h"
#include "core/fail.h"
#include "core/json.h"
#include "core/limits.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "core/utf8.h"
#include "distributed/ranks.h"
#include "folders/shards.h"
#include "format.h"
#include "os/hidden_name.h"
#include "os/output.h"
#include "os/paths.h"
#include "os/pending_file.h"
#include "os/transaction.h"
#include "outputs/model_writer.h"
#include "pipeline/spool.h"
#include "raw/raw.h"
#include "raw/sidecar.h"
#include "safetensors/safetensors.h"
#include "tensor/tensor_format.h"
#include "tensorctl/transform.h"
#include "torch/torch.h"
#include "torch/tree.h"

namespace tensorctl {
namespace {

const Format& choose_format(const std::string& path, const WriteOptions& options) {
  const Format* format =
      options.format.empty() ? format_for_path(path) : &format_named(options.format);
  if (format == nullptr && Output::is_stream(path)) return kTensorFormat;
  if (format != nullptr && format->write != nullptr) return *format;
  std::vector<std::string> names;
  for (const Format* other : all_formats()) {
    if (other->write != nullptr) names.emplace_back(other->name);
  }
  if (format != nullptr) {
    fail(ErrorKind::kUnsupported, "{} can be read but not written; choose {}", format->name,
         join_choices(names));
  }
  if (lower_case(path).ends_with(".bin")) {
    fail(ErrorKind::kUsage,
         "the extension .bin is ambiguous; pass `WriteOptions::format=torch` for a checkpoint such "
         "as pytorch_model.bin, or `WriteOptions::format=raw` for bare bytes");
  }
  fail(ErrorKind::kUsage,
       "the extension does not name a format; for a model folder, write `ModelOutput::path={}/` "
       "with the slash, or pass `WriteOptions::format` with {}",
       path, join_choices(names));
}

}  // namespace

class Writer::State {
 public:
  State(std::string path, WriteOptions options, Context context)
      : path_(std::move(path)), options_(std::move(options)), context_(std::move(context)) {
    if (is_remote(path_)) {
      throw Error(ErrorKind::kUsage,
                  "a URL is only read; write a local file or a pipe, and upload that",
                  public_name(path_));
    }
    with_error_context(shown_path(), {}, [&] {
      if (options_.model_folder) {
        model_.emplace(path_, options_, context_);
      } else {
        Output::check_path(path_, options_.force);
      }
      format_ = model_ ? &kSafetensorsFormat : &choose_format(path_, options_);
      if (!options_.dry_run && !format_->is_text) {
        Output::refuse_terminal(path_,
                                say("give `ModelOutput::path=FILE`, or pipe it to a command"));
      }
      if (options_.keeps_nesting && format_ != &kTorchFormat) {
        fail(ErrorKind::kUsage,
             "`WriteOptions::keeps_nesting` writes a torch file, not {}; name a .pt, or leave it "
             "out",
             format_->name);
      }
      check_compression();
      plan_sidecar();
    });
  }

  const Format& format() const { return *format_; }
  bool records_layout() const { return format_->keeps_layout || writes_sidecar_; }

  Tensor arranged(const Tensor& tensor) {
    if (format_->keeps_layout || tensor.layout.is_row_major()) return tensor;
    // An optimizer's moments must lie as their parameters do.
    if (options_.keeps_nesting && !tensor.layout.is_blocked() && tensor.dtype.bits() >= 8)
      return tensor;
    if (tensor.layout_is_incidental) return logical(tensor);
    if (writes_sidecar_) return tensor;
    if (format_ == &kRawFormat) {
      throw error_with(ErrorKind::kUsage,
                       say("its layout is {0}, and bare raw cannot show whether that was kept; "
                           "choose with `repack_model(to)={0}` or `repack_model(to)=row-major`, or "
                           "add `WriteOptions::sidecar`",
                           tensor.layout.tag()),
                       tensor.origin().file, tensor.name);
    }
    if (!std::exchange(noted_layout_, true)) {
      note(context_,
           "{} records no layout, so tensors such as {} (stored as {}) are written as their "
           "logical arrays; `repack_model(to)` writes a layout's physical form",
           format_->name, quote(tensor.name), tensor.layout.tag());
    }
    return logical(tensor);
  }

  std::vector<std::string> plan(Tensor tensor) const {
    const bool takes_tiles =
        !options_.compress && !format_->is_text && (model_ || !Output::is_stream(path_));
    if (!takes_tiles) tensor.payload = quick_in_order(payload_of(tensor));
    return describe_plan(tensor);
  }

  void check(const Bundle& part) const {
    with_error_context(shown_path(), {}, [&] {
      if (options_.keeps_nesting) return check_fits({replacing_tensors(part, context_)});
      if (!part.tensors.empty()) check_fits(part);
      check_nesting(part);
      if (options_.force && !options_.rewrites_index && !model_ && !begun_)
        check_index_survives(path_, part.tensors);
    });
  }

  void write(Bundle part) {
    check(part);
    if (begun_ && !format_->appendable && part.tensors.empty()) {
      if (!part.metadata.empty() && format_->keeps_metadata) {
        note(context_, "the metadata of a later part comes too late for {}, and is dropped",
             format_->name);
      }
      return;
    }
    with_error_context(shown_path(), {}, [&] {
      if (part.tensors.empty()) check_fits(part);
      written_ += part.tensors.size();
      for (Tensor& tensor : part.tensors) tensor = arranged(tensor);
      if (writes_sidecar_) sidecar_text_ = sidecar_text(part.tensors[0]);
      begun_ = true;
      if (model_) return model_->write(std::move(part));
      if (options_.dry_run) return;
      if (options_.make_folders && !folders_) folders_ = std::make_unique<NewFolders>(path_);
      if (!output_) output_.emplace(path_, options_.force);
      format_->write(part, {*output_, options_, context_, path_});
    });
  }

  void commit() {
    if (!begun_) write({});
    if (model_) model_->commit();
    if (!output_) return;
    Transaction* transaction = options_.transaction.get();
    if (transaction != nullptr) transaction->state().new_folders.push_back(std::move(folders_));
    if (writes_sidecar_) {
      Output sidecar(std::make_unique<PendingFile>(sidecar_path(path_), options_.force));
      sidecar.write(sidecar_text_);
      if (transaction != nullptr) {
        output_->commit(transaction);
        return sidecar.commit(transaction);
      }
      return output_->release()->publish_with(*sidecar.release());
    }
    output_->commit(transaction);
    if (!drops_sidecar_) return;
    transaction != nullptr ? transaction->remove(sidecar_path(path_))
                           : remove_file(sidecar_path(path_));
  }

 private:
  std::string shown_path() const { return path_ == "-" ? "standard output" : path_; }

  void check_compression() const {
    if (options_.compress && format_->max_level == 0) {
      fail(ErrorKind::kUsage,
           "{} has no compression; leave out `WriteOptions::compress`, or write .tensor or .npz",
           format_->name);
    }
    if (options_.compress && options_.level &&
        (*options_.level < 1 || *options_.level > format_->max_level)) {
      fail(ErrorKind::kUsage, "`WriteOptions::level` is from 1 to {} for {}, not {}",
           format_->max_level, format_->name, *options_.level);
    }
  }

  void check_nesting(const Bundle& part) const {
    const bool is_bare =
        !part.bare_file.empty() && format_ == &kTorchFormat && part.tensors.size() == 1;
    if (is_bare && is_same_file(part.bare_file, path_)) {
      note(context_,
           "{} was one bare tensor, and is now a dict with the key {}; "
           "`WriteOptions::keeps_nesting` keeps it bare",
           path_, quote(part.tensors[0].name));
    }
    for (const std::string& file : part.flattened_files) {
      if (is_same_file(file, path_)) {
        fail(ErrorKind::kUsage,
             "this is a nested checkpoint or a model, and replacing it with its flat tensors would "
             "lose the rest; write to another path, or for a checkpoint pass "
             "`WriteOptions::keeps_nesting`");
      }
      if (!format_->many_tensors) continue;
      if (format_->keeps_metadata && !part.metadata.empty()) {
        note(context_,
             "{}: its nested structure is dropped, and the tensors are written flat; non-tensor "
             "values become metadata, unless `ModelConversion::drop_metadata='*'` removes them",
             file);
      } else {
        note(context_,
             "{}: its nested structure is dropped, and the tensors are written flat, without its "
             "non-tensor values",
             file);
      }
    }
  }

  // A sidecar that is already there is rewritten for raw output, and removed for any other.
  void plan_sidecar() {
    const bool raw = format_ == &kRawFormat;
    const bool stream = Output::is_stream(path_);
    if (options_.sidecar && (!raw || stream)) {
      fail(ErrorKind::kUsage,
           "`WriteOptions::sidecar` describes a raw file; give `ModelOutput::path=NAME.raw`");
    }
    const bool exists = !stream && has_sidecar(path_);
    writes_sidecar_ = raw && (options_.sidecar || exists);
    drops_sidecar_ = exists && !raw;
    if (options_.sidecar || exists) PendingFile::check_path(sidecar_path(path_), options_.force);
  }

  void check_fits(const Bundle& part) const {
    if (begun_ && !format_->appendable) {
      fail(ErrorKind::kUnsupported,
           "the input holds more than one file, but {} output is already begun and cannot grow; "
           "write .tensor, choose with `ModelSource::include`, or save the input as a plain file "
           "and "
           "convert that",
           format_->name);
    }
    if (!format_->many_tensors && part.tensors.size() != 1) {
      fail(ErrorKind::kUnsupported,
           "{} holds exactly one tensor, but there are {}; choose one with `ModelSource::include`, "
           "or write .tensor or .safetensors",
           format_->name, part.tensors.size());
    }
    check_tensor_count(written_ + part.tensors.size());
    check_unique_names(part.tensors);
    if (format_->names_in_json) check_spelling(part.tensors);
    for (const Tensor& tensor : part.tensors) check_tensor(tensor);
    note_lost_scales(part.tensors);
    const auto placed = std::find_if(part.tensors.begin(), part.tensors.end(),
                                     [](const Tensor& t) { return t.device != Device{}; });
    if (placed != part.tensors.end() && !format_->keeps_device && !writes_sidecar_) {
      note(context_, "{} records no device, so labels such as {} are dropped", format_->name,
           to_string(placed->device));
    }
  }

  void note_lost_scales(const std::vector<Tensor>& tensors) const {
    const auto codes = std::ranges::find_if(tensors, [](const Tensor& tensor) {
      const auto& scaling = tensor.origin().scaling;
      return scaling && scaling->own_scale && scaling->scale.empty();
    });
    if (codes == tensors.end()) return;
    note(context_,
         "tensors such as {} are codes whose scales stay behind in {}; for values, pass "
         "`ModelSource::dequantize`",
         quote(codes->name), codes->origin().file);
  }

  // JSON spells the bytes that are not UTF-8 as \xNN, and a reader will judge that spelling.
  void check_spelling(const std::vector<Tensor>& tensors) const {
    const auto odd = std::find_if(tensors.begin(), tensors.end(),
                                  [](const Tensor& t) { return !is_utf8(t.name); });
    if (odd == tensors.end()) return;
    std::vector<Tensor> stored = tensors;
    for (Tensor& tensor : stored) {
      tensor.name = JsonDocument(json_string(tensor.name), "the name").root().string("the name");
      checked_nbytes(tensor);
    }
    check_unique_names(stored);
    note(context_, "{} holds only UTF-8, so names such as {} are stored as they are shown here",
         format_->name, quote(odd->name));
  }

  void check_tensor(const Tensor& tensor) const {
    // A piece of safetensors is still one under its own file's name, for the metadata says so.
    const bool stays_a_piece =
        format_ == &kSafetensorsFormat && name_of(path_) == name_of(tensor.origin().file);
    if (!stays_a_piece) require_whole(tensor);
    with_error_context(tensor, [&] {
      const int64_t size = payload_of(tensor)->size();
      if (size != checked_nbytes(tensor)) {
        fail(ErrorKind::kUsage, "{} {} takes {} bytes, but its payload has {}", tensor.dtype.name(),
             to_string(tensor.shape), tensor.nbytes(), size);
      }
      if (format_->holds != nullptr && !format_->holds(tensor.dtype)) {
        throw error_with(
            ErrorKind::kUnsupported,
            say("{} has no dtype {}; ", format_->name, tensor.dtype.name()) +
                (tensor.dtype.has_values() ? say("cast it with `ModelCast::to`, ") : Message{}) +
                say("relabel its bytes with `view(dtype)`, or write .tensor"));
      }
      parse_device(to_string(tensor.device));  // as a reader would
      if (format_->check != nullptr) format_->check(tensor);
    });
  }

  std::string path_;
  WriteOptions options_;
  Context context_;
  const Format* format_ = nullptr;
  std::unique_ptr<NewFolders> folders_;  // outlives the output, which may have a file in them
  std::optional<Output> output_;
  std::optional<ModelWriter> model_;  // in place of the two above
  std::string sidecar_text_;
  size_t written_ = 0;  // tensors, in all the parts so far
  bool writes_sidecar_ = false;
  bool drops_sidecar_ = false;
  bool begun_ = false;
  bool noted_layout_ = false;
};

Writer::Writer(const std::string& path, WriteOptions options, Context context)
    : state_(std::make_unique<State>(path, std::move(options), std::move(context))) {}
Writer::Writer(Writer&&) noexcept = default;
Writer& Writer::operator=(Writer&&) noexcept = default;
Writer::~Writer() = default;

std::string Writer::format() const { return std::string(state_->format().name); }
bool Writer::records_layout() const { return state_->records_layout(); }
Tensor Writer::arranged(const Tensor& tensor) { return state_->arranged(tensor); }
std::vector<std::string> Writer::plan(const Tensor& tensor) const { return state_->plan(tensor); }
void Writer::check(const Bundle& part) const { state_->check(part); }
void Writer::write(Bundle part) { state_->write(std::move(part)); }
void Writer::commit() { state_->commit(); }

void save(const std::string& path, Bundle bundle, const WriteOptions& options,
          const Context& context) {
  Writer writer(path, options, context);
  writer.write(std::move(bundle));
  writer.commit();
}

void remove_unfinished_outputs() noexcept { remove_hidden_names(); }

}  // namespace tensorctl
