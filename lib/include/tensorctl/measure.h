// Statistics, checks and comparisons. Each reads its tensors once, in bounded memory, takes ggml's
// blocks as with_values() does, and gives the same result for any number of threads.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "tensorctl/error.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// Where results go: one call for each tensor, in order and from one thread at a time.
template <typename Result>
struct Results {
  std::function<void(std::size_t index, const Result& result)> on_result;
  // Gets the error of a tensor that fails, and the rest are still read. If empty, it is thrown.
  std::function<void(std::size_t index, const Error& error)> on_error;
};

struct Statistics {
  std::int64_t finite = 0;
  std::int64_t nan = 0;
  std::int64_t inf = 0;
  std::int64_t zero = 0;
  // Over the finite values, or their magnitudes if complex; NaN if there are none. The first two
  // are exact, even for 64-bit integers.
  long double min = 0;
  long double max = 0;
  double mean = 0;
  double deviation = 0;  // of the population
  // How a sample of about a thousand values falls into equal steps from min to max.
  std::array<int, 10> sketch{};
};

void statistics(std::span<const Tensor> tensors, const Results<Statistics>& results,
                const Context& context = {});

struct Soundness {
  struct Found {
    std::int64_t count = 0;
    Shape first_index;  // in logical order; only if count > 0
  };
  Found nan;
  Found inf;
  bool has_values = true;  // if not, the bytes were read but not judged
};

// Reads every byte, which verifies any checksum, and looks for NaN and infinity.
void check_values(std::span<const Tensor> tensors, const Results<Soundness>& results,
                  const Context& context = {});

// Whether it is a scalar that a trainer keeps beside the model, such as its best loss so far, for
// which infinity is an ordinary value.
bool is_bookkeeping(const Tensor& tensor);

// A pair passes if |actual - expected| <= atol + rtol * |expected|. NaN equals NaN, and an infinity
// matches only itself.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
  // With either, a tensor passes or fails as a whole, and the two above must be 0.
  std::optional<double> min_cosine;
  std::optional<double> min_snr_db;
};

struct Difference {
  enum class Verdict { kEqual, kClose, kDiffers, kShape };
  Verdict verdict = Verdict::kEqual;
  std::int64_t mismatches = 0;  // pairs that do not pass
  // The first of them, with its two values as text.
  Shape first_index;
  std::string first_actual;
  std::string first_expected;
  // Over the pairs in which both values are finite. NaN where that leaves nothing to measure.
  double max_abs = 0;
  double rmse = 0;
  double cosine = 0;
  // A NaN or an infinity has no like on the other side. The cosine is then NaN.
  bool has_unmatched_nonfinite = false;
  // The expected values' power over that of the gaps; infinite if there are none. NaN as the
  // cosine.
  double snr_db = 0;
  double max_rel = 0;  // over the expected values that are not zero
  // The most steps of the actual dtype from a value to the expected one, rounded to that dtype. NaN
  // for complex values.
  double max_ulp = 0;
};

// Compares the logical values of actual[i] and expected[i]; integers exactly. Two tensors of one
// dtype that has no values are compared as bytes.
void compare(std::span<const Tensor> actual, std::span<const Tensor> expected,
             const Tolerance& tolerance, const Results<Difference>& results,
             const Context& context = {});

// Whether the gaps are no larger than a narrower float, or another order of summing, leaves.
bool is_rounding(const Difference& difference);

struct Explanation {
  enum class Cause { kLayout, kReversed, kByteOrder, kDType, kAffine };
  Cause cause = Cause::kLayout;
  std::string detail;  // with the way to undo it, in the words of Context::vocabulary
};

// "layout", "reversed", "byte_order", "dtype" or "affine".
std::string_view to_string(Explanation::Cause cause);

// For a pair that does not pass: the one usual fault that, once undone, makes it pass, or without
// a tolerance leaves only rounding. Integer codes may also have been clipped, and then the detail
// says so. It reads both tensors several times.
std::optional<Explanation> explain(const Tensor& actual, const Tensor& expected,
                                   const Tolerance& tolerance = {}, const Context& context = {});

}  // namespace tensorctl
