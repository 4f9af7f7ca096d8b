#include "text/text.h"

#include <algorithm>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/shape.h"
#include "core/tensor.h"
#include "text/json_array.h"
#include "text/table.h"
#include "text/writing.h"

namespace tensorctl {
namespace {

void check_options(const ReadOptions& options) {
  if (options.offset.value_or(0) != 0 || options.endian) {
    fail(ErrorKind::kUsage,
         "`ReadOptions::{}` does not apply to text; leave it out, or pass "
         "`ReadOptions::format=raw` to read the bytes",
         options.endian ? "endian" : "offset");
  }
  if (options.dtype) require_values(*options.dtype, "reading text");
}

Shape reshaped(const Shape& found, const Shape& wanted) {
  if (std::optional<Shape> shape = fit_shape(wanted, element_count(found))) return *shape;
  fail(ErrorKind::kUsage,
       "the text has the shape {}, and its {} values do not make {}; correct `ReadOptions::shape`",
       to_string(found), element_count(found), to_string(wanted));
}

template <Shape (*parse)(TextInput&, Values&, const Reading&)>
Bundle read(Reading& reading) {
  reading.used_flags = true;
  check_options(reading.options);
  TextInput input(reading.source);
  Values values(reading);
  Shape shape = parse(input, values, reading);
  if (reading.options.shape) shape = reshaped(shape, *reading.options.shape);
  Tensor tensor{reading.default_name, values.dtype(), shape, Layout::row_major(shape.size())};
  tensor.source = reading.origin;
  checked_nbytes(tensor);
  tensor.payload = values.finish();
  return {{std::move(tensor)}};
}

template <char kSeparator>
void write_separated(const Bundle& bundle, const Writing& writing) {
  write_table(bundle.tensors[0], kSeparator, writing);
}

void write_json(const Bundle& bundle, const Writing& writing) {
  write_json_array(bundle.tensors[0], writing);
}

bool holds(const DType& dtype) { return dtype.has_values(); }

void check_is_table(const Tensor& tensor) {
  if (tensor.shape.size() <= 2) return;
  fail(ErrorKind::kUnsupported,
       "a table has at most 2 axes, but the shape is {}; reshape it with `view(shape)=-1,{}`, or "
       "write .json",
       to_string(tensor.shape), tensor.shape.back());
}

// An empty tensor's other extents cost its file nothing, and must not fill a disk.
void check_empty_arrays(const Tensor& tensor) {
  constexpr int64_t kMostEmptyArrays = 10'000'000;
  const Shape& shape = tensor.shape;
  const auto empty = std::find(shape.begin(), shape.end(), 0);
  if (empty == shape.end() || element_count(Shape(shape.begin(), empty)) <= kMostEmptyArrays)
    return;
  fail(ErrorKind::kLimit,
       "the shape {} holds nothing, yet takes more than the limit of {} empty arrays in JSON; "
       "write it as .tensor or npy",
       to_string(shape), kMostEmptyArrays);
}

}  // namespace

const Format kCsvFormat = {
    .name = "csv",
    .extensions = ".csv .txt",
    .summary = "one table of numbers, written with commas",
    .read = read<parse_table>,
    .write = write_separated<','>,
    .holds = holds,
    .check = check_is_table,
    .is_text = true,
};

const Format kTsvFormat = {
    .name = "tsv",
    .extensions = ".tsv",
    .summary = "one table of numbers, written with tabs",
    .read = read<parse_table>,
    .write = write_separated<'\t'>,
    .holds = holds,
    .check = check_is_table,
    .is_text = true,
};

const Format kJsonFormat = {
    .name = "json",
    .extensions = ".json",
    .summary = "one tensor as nested arrays",
    .read = read<parse_json_array>,
    .write = write_json,
    .holds = holds,
    .check = check_empty_arrays,
    .is_text = true,
};

}  // namespace tensorctl
