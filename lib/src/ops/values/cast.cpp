#include "ops/values/cast.h"

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>

#include "core/element_text.h"
#include "core/fail.h"
#include "core/shape.h"
#include "core/tensor.h"
#include "kernels/arithmetic.h"
#include "kernels/byte_table.h"
#include "kernels/cast.h"
#include "kernels/float32.h"
#include "ops/gather/padding.h"
#include "ops/values/elements.h"
#include "pipeline/stage.h"

namespace tensorctl {

struct CastJob {
  DType from;
  DType to;
  CastOptions options;
  Shape shape;
  Layout layout;
  Geometry geometry;
  std::unique_ptr<ByteTable> is_fraction;  // for each code of a float of one byte
};

namespace {

constexpr int64_t kWidestElement = 16;

// Whether a pass over all of a tensor has counted its losses, which a second must not do again.
using Tallied = std::shared_ptr<std::atomic<bool>>;

bool may_drop_fractions(const CastJob& job) {
  return job.from.kind() == DTypeKind::kFloat && job.to.kind() == DTypeKind::kInteger;
}

bool has_fraction(const DType& dtype, Bytes in) {
  constexpr int64_t kStrip = 1024;
  std::array<uint8_t, 8 * kStrip> wide;
  std::array<uint8_t, 8 * kStrip> whole;
  const int64_t width = dtype.row().width();
  const Lane lane = width == 8 ? Lane::kFloat64 : Lane::kFloat32;
  while (!in.empty()) {
    const int64_t count = std::min(kStrip, std::ssize(in) / width);
    if (width < 4) widen_to_float32(dtype.row(), in.data(), wide.data(), count);
    const uint8_t* values = width < 4 ? wide.data() : in.data();
    apply_op(Op::kFloor, lane, {values}, whole.data(), count);
    if (std::memcmp(values, whole.data(), count * width_of(lane)) != 0) return true;
    in = in.subspan(count * width);
  }
  return false;
}

std::shared_ptr<const CastJob> plan_cast(const Tensor& tensor, const DType& to,
                                         const CastOptions& options) {
  CastJob job{tensor.dtype,  to,
              options,       tensor.shape,
              tensor.layout, geometry_of(tensor.shape, tensor.layout)};
  if (options.tally && may_drop_fractions(job) && job.from.bits() <= 8) {
    job.is_fraction = std::make_unique<ByteTable>();
    for (int code = 0; code < 1 << job.from.bits(); ++code) {
      const auto byte = static_cast<uint8_t>(code);
      (*job.is_fraction)[code] = has_fraction(job.from, {&byte, 1}) ? 1 : 0;
    }
  }
  return std::make_shared<CastJob>(std::move(job));
}

class CastPass {
 public:
  CastPass(const CastJob& job, std::atomic<bool>& tallied) : job_(job), tallied_(tallied) {}

  void apply(Bytes in, MutableBytes out, int64_t offset) {
    const int64_t width = job_.to.row().width();
    const CastCounts counts = convert(in.data(), out.data(), std::ssize(out) / width);
    converted_ += std::ssize(out) / width;
    if (job_.options.tally) look_for_fractions(in, *job_.options.tally);
    if (counts == CastCounts{}) return;
    if (counts.overflowed > 0 && job_.options.overflow == Overflow::kError) {
      find_overflow(in, offset / width);
    }
    const std::lock_guard lock(mutex_);
    counts_ += counts;
  }

  void finish() {
    if (first_.position != kNone) refuse(first_);
    const bool was_whole = converted_ == element_count(job_.geometry.physical_shape());
    if (!job_.options.tally || (was_whole && tallied_.exchange(true))) return;
    job_.options.tally->overflowed += counts_.overflowed;
    job_.options.tally->flushed += counts_.flushed;
  }

 private:
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

  struct Culprit {
    int64_t position = kNone;  // logical
    std::string value;
  };

  CastCounts convert(const uint8_t* in, uint8_t* out, int64_t count) const {
    return cast_elements(job_.from, job_.to, job_.options.overflow, in, out, count);
  }

  void look_for_fractions(Bytes in, CastTally& tally) const {
    if (!may_drop_fractions(job_) || tally.dropped_fractions) return;
    const bool found = job_.is_fraction ? sum_looked_up(*job_.is_fraction, job_.from.bits(), in) > 0
                                        : has_fraction(job_.from, in);
    if (found) tally.dropped_fractions = true;
  }

  // The error names the first overflow in logical order. In another layout, a later block may
  // hold an earlier element, so the error has to wait for the end of the pass.
  void find_overflow(Bytes in, int64_t first_element) {
    constexpr int64_t kStrip = 64;
    std::array<uint8_t, kStrip * kWidestElement> unused{};
    const int64_t width = job_.from.row().width();
    const int64_t count = std::ssize(in) / width;
    Culprit culprit;
    for (int64_t begin = 0; begin < count; begin += kStrip) {
      const int64_t end = std::min(count, begin + kStrip);
      if (convert(&in[begin * width], unused.data(), end - begin).overflowed == 0) continue;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t position = job_.geometry.logical_position(first_element + i);
        if (position > culprit.position) continue;
        if (convert(&in[i * width], unused.data(), 1).overflowed == 0) continue;
        std::string text = ElementText(job_.from).text(&in[i * width]);
        if (text.ends_with(".0")) text.resize(text.size() - 2);
        culprit = {position, std::move(text)};
        if (job_.layout.is_row_major()) refuse(culprit);
      }
    }
    const std::lock_guard lock(mutex_);
    if (culprit.position < first_.position) first_ = culprit;
  }

  [[noreturn]] void refuse(const Culprit& culprit) const {
    fail(ErrorKind::kOverflow,
         "the value {}{} overflows {}; pass `CastOptions::overflow=saturate` for the nearest "
         "finite value, or `CastOptions::overflow=allow` for infinity, NaN or wrapping",
         culprit.value, at_index(culprit.position, job_.shape), job_.to.name());
  }

  const CastJob& job_;
  std::atomic<bool>& tallied_;
  std::atomic<int64_t> converted_ = 0;  // elements
  std::mutex mutex_;
  CastCounts counts_;
  Culprit first_;
};

bool zero_bits_are_zero(const DType& dtype) {
  return dtype.kind() != DTypeKind::kFloat || dtype.row().format.has_zero();
}

PayloadPtr cast_steps(PayloadPtr source, const std::shared_ptr<const CastJob>& job,
                      const Tallied& tallied) {
  const Tensor tensor{
      .dtype = job->from, .shape = job->shape, .layout = job->layout, .payload = std::move(source)};
  const int64_t in_width = job->from.row().width();
  const int64_t out_width = job->to.row().width();
  // Padding may hold anything, so it is first overwritten with a value that casts cleanly: zero,
  // which then is the result's padding too, or 1 where a dtype has no zero.
  const bool keeps_zero = zero_bits_are_zero(job->from) && zero_bits_are_zero(job->to);
  std::array<uint8_t, kWidestElement> filler{};
  if (!keeps_zero) {
    const uint8_t one = 1;
    cast_reference(builtin_dtype("bool"), job->from, Overflow::kError, &one, filler.data(), 1);
  }
  const auto start = [job, tallied] {
    const auto pass = std::make_shared<CastPass>(*job, *tallied);
    return StagePass{[pass](std::span<const Bytes> in, MutableBytes out, int64_t at) {
                       pass->apply(in[0], out, at);
                     },
                     [pass] { pass->finish(); }};
  };
  PayloadPtr payload = staged(
      {{fill_padding(unpacked(tensor), job->geometry, Bytes(filler).first(in_width)), in_width}},
      {.description = fmt::format("cast {} to {}", job->from.name(), job->to.name()),
       .size = element_count(job->geometry.physical_shape()) * out_width,
       .out_unit = out_width,
       .start = start});
  if (!keeps_zero) payload = fill_padding(payload, job->geometry, std::vector<uint8_t>(out_width));
  return packed(std::move(payload), job->to);
}

// The steps take a kilobyte, and those over stored bytes keep nothing from one pass to the next.
// So they are made anew for each use.
class StoredCast final : public Payload {
 public:
  StoredCast(int64_t size, PayloadPtr source, std::shared_ptr<const CastJob> job)
      : Payload(size), source_(std::move(source)), job_(std::move(job)) {}

  static PayloadPtr make(int64_t size, PayloadPtr source, std::shared_ptr<const CastJob> job) {
    const auto cast = std::make_shared<StoredCast>(size, std::move(source), std::move(job));
    cast->self_ = cast;
    return cast;
  }

  AccessPattern access_pattern() const override { return steps()->access_pattern(); }
  std::unique_ptr<Reader> open(const Context& context) const override {
    return owning_reader(steps(), context);
  }
  PayloadPtr part(Range range) const override { return steps()->part(range); }
  void describe(std::vector<std::string>& lines) const override { steps()->describe(lines); }

 private:
  PayloadPtr steps() const { return cast_steps(source_, job_, Tallied(self_.lock(), &tallied_)); }

  PayloadPtr source_;
  std::shared_ptr<const CastJob> job_;
  std::weak_ptr<const Payload> self_;  // a part shares the flag below, and may outlive the whole
  mutable std::atomic<bool> tallied_ = false;
};

}  // namespace

Tensor Caster::cast(const Tensor& tensor) {
  return with_error_context(tensor, [&] {
    const PayloadPtr& source = payload_of(tensor);
    if (tensor.dtype == to_) return tensor;
    require_values(tensor.dtype, "a cast");
    require_values(to_, "a cast");
    Tensor result = tensor;
    result.dtype = to_;
    const int64_t size = checked_nbytes(result);
    auto& job = jobs_[{tensor.dtype.name(), tensor.shape, tensor.layout.tag()}];
    if (!job) job = plan_cast(tensor, to_, options_);
    // A later step can leave out the packing only if it sees it.
    result.payload = source->can_map() && !to_.row().is_packed()
                         ? StoredCast::make(size, source, job)
                         : cast_steps(source, job, std::make_shared<std::atomic<bool>>());
    return result;
  });
}

Tensor cast(const Tensor& tensor, const DType& to, const CastOptions& options) {
  return Caster(to, options).cast(tensor);
}

}  // namespace tensorctl
