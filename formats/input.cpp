// Opens an input, has its format read it part by part, and applies the rules that all share.
#include <unordered_set>

#include "common/names.h"
#include "common/reading.h"
#include "containers/zstd/frames.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"
#include "detect.h"
#include "distributed/ranks.h"
#include "raw/raw.h"
#include "safetensors/safetensors.h"
#include "store/store.h"

namespace tensorctl {
namespace {

std::string stem_of(const std::string& path) {
  if (is_anonymous(path)) return "tensor";
  const std::string name = without_zstd_suffix(name_of(path));
  const size_t dot = name.rfind('.');
  return dot == 0 ? name : name.substr(0, dot);
}

void add_prefix(const std::string& prefix, Tensor& tensor) {
  tensor.name.insert(0, prefix);
  if (!prefix.empty() && tensor.origin().alias_of) tensor.own_origin().alias_of->insert(0, prefix);
}

void check_promised(const InputFile& file, const std::vector<std::string>& promised,
                    const Bundle& shard, const ReadOptions& options) {
  if (promised.empty()) return;
  std::unordered_set<std::string_view> names;
  for (const Tensor& tensor : shard.tensors) names.insert(tensor.name);
  for (const std::string& name : promised) {
    if (names.contains(name) || (options.is_selected && !options.is_selected(file.prefix + name)))
      continue;
    throw Error(ErrorKind::kBadInput,
                "the index places it in this shard, which lacks it; download both again", {}, name);
  }
}

}  // namespace

class Input::State {
 public:
  State(InputFile file, ReadOptions options, Context context)
      : file_(std::move(file)), options_(std::move(options)), context_(std::move(context)) {
    if (file_.fault) throw Error(*file_.fault);
    if (file_.join) return;
    if (options_.format.empty() && !options_.dtype) refuse_distcp(file_.path);
    source_ = open_source(file_.path);
  }

  bool is_open() const { return source_ != nullptr || file_.join; }
  bool may_continue() const { return is_open() && trailing_ == TrailingData::kMoreParts; }
  std::string format() const { return format_ != nullptr ? std::string(format_->name) : ""; }

  std::optional<Bundle> next_part() {
    try {
      std::optional<Bundle> part = file_.join ? joined() : next_in_file();
      if (!part) return {};
      for (Tensor& tensor : part->tensors) {
        add_prefix(file_.prefix, tensor);
        if (options_.headers_only && !(options_.keeps_payload && options_.keeps_payload(tensor)))
          tensor.payload.reset();
      }
      return part;
    } catch (Error& error) {
      source_.reset();
      error.add_context(file_.path);
      throw;
    }
  }

 private:
  // It has no format of its own, and safetensors is the one that it is most often wanted in.
  Bundle joined() {
    format_ = &kSafetensorsFormat;
    return std::exchange(file_.join, nullptr)(options_, context_);
  }

  std::optional<Bundle> next_in_file() {
    std::optional<Bundle> part = read_part();
    if (!part) return {};
    if (source_->size()) part = with_later_parts(*std::move(part));
    follow_index(*part);
    recognise_rank(*part, file_.path, context_);
    return part;
  }

  // The index decides which shard has a tensor. A copy in another is left from an earlier save.
  void follow_index(Bundle& shard) {
    const std::vector<std::string> promised = std::exchange(file_.promised, {});
    check_promised(file_, promised, shard, options_);
    if (!file_.is_indexed || options_.keeps_leftovers) return;
    const std::unordered_set<std::string_view> own(promised.begin(), promised.end());
    std::erase_if(shard.tensors, [&](const Tensor& tensor) {
      if (own.contains(tensor.name) || !file_.is_indexed(tensor.name)) return false;
      note(context_, "{}: its copy of {} is ignored, for the index places that in another shard",
           file_.path, quote(tensor.name));
      return true;
    });
  }

  Bundle with_later_parts(Bundle first) {
    std::vector<Bundle> parts;
    parts.push_back(std::move(first));
    while (std::optional<Bundle> part = read_part()) parts.push_back(*std::move(part));
    return merge(std::move(parts));
  }

  std::optional<Bundle> read_part() {
    const Format* format = next_format();
    if (format == nullptr) {
      source_.reset();
      names_ = {};
      return {};
    }
    Reading reading{*source_, options_, context_, origin_, stem_of(file_.path), format};
    Bundle part = format->read(reading);
    if (format_ == nullptr) format_ = reading.format;
    const bool is_first = !std::exchange(trailing_, reading.trailing);
    // An empty part counts as one, so that memory is bounded for any number of them.
    check_tensor_count(tensors_ += std::max<size_t>(1, part.tensors.size()));
    check_unique_names(part.tensors);
    if (!reading.used_flags) check_flags_agree(part, reading, reading.format->name);
    if (!part.tensors.empty()) last_tensor_ = part.tensors.back().name;
    const bool is_only = is_first && (trailing_ != TrailingData::kMoreParts ||
                                      (source_->size() && source_->at_end()));
    if (!is_only) names_.claim_all(part.tensors);
    return part;
  }

  const Format* next_format() {
    if (!source_) return nullptr;
    if (!trailing_) {
      if (is_zstd_wrapped(*source_, options_)) source_ = decompressing_source(std::move(source_));
      return &detect_format(*source_, options_, context_);
    }
    // Asking for the end comes first, because that is what notices a pipe that ends early.
    if (source_->at_end()) return nullptr;
    if (trailing_ == TrailingData::kAnything) {
      // A reader that took the whole input for itself has left the position at its start.
      constexpr size_t kPaddingAndHead = 4096;
      if (source_->position() > 0 && format_ != &kRawFormat)
        refuse_second_file(source_->peek(kPaddingAndHead));
      return nullptr;
    }
    if (trailing_ == TrailingData::kMoreParts) {
      if (const Format* format = detect_next_part(*source_)) return format;
    }
    throw Error(ErrorKind::kBadInput,
                fmt::format("the data should end at byte {}, but the input goes on; check the "
                            "shape and the dtype, and that nothing was appended",
                            source_->position()),
                file_.path, last_tensor_);
  }

  InputFile file_;
  ReadOptions options_;
  Context context_;
  std::shared_ptr<const Origin> origin_ = std::make_shared<Origin>(Origin{.file = file_.path});
  std::unique_ptr<Source> source_;        // null once all is read
  const Format* format_ = nullptr;        // of the first part
  std::optional<TrailingData> trailing_;  // empty before the first part
  std::optional<std::string> last_tensor_;
  size_t tensors_ = 0;  // in all the parts so far
  UniqueNames names_;
};

Input::Input(const std::string& path, ReadOptions options, Context context)
    : Input(InputFile{.path = path}, std::move(options), std::move(context)) {}
Input::Input(InputFile file, ReadOptions options, Context context)
    : state_(std::make_unique<State>(std::move(file), std::move(options), std::move(context))) {}
Input::Input(Input&&) noexcept = default;
Input& Input::operator=(Input&&) noexcept = default;
Input::~Input() = default;

std::optional<Bundle> Input::next_part() { return state_->next_part(); }
bool Input::is_open() const { return state_->is_open(); }
bool Input::may_continue() const { return state_->may_continue(); }
std::string Input::format() const { return state_->format(); }

}  // namespace tensorctl
