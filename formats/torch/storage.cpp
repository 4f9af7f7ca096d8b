#include "torch/storage.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "common/reading.h"
#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/limits.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "ops/gather/repack.h"
#include "ops/values/elements.h"
#include "pipeline/stage.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

using Kind = Value::Kind;

constexpr std::array<std::pair<std::string_view, std::string_view>, 18> kStorageClasses = {{
    {"DoubleStorage", "float64"},
    {"FloatStorage", "float32"},
    {"HalfStorage", "float16"},
    {"BFloat16Storage", "bfloat16"},
    {"LongStorage", "int64"},
    {"IntStorage", "int32"},
    {"ShortStorage", "int16"},
    {"CharStorage", "int8"},
    {"ByteStorage", "uint8"},
    {"BoolStorage", "bool"},
    {"ComplexFloatStorage", "complex64"},
    {"ComplexDoubleStorage", "complex128"},
    {"QInt8Storage", "qint8"},
    {"QUInt8Storage", "quint8"},
    {"QInt32Storage", "qint32"},
    {"QUInt4x2Storage", "quint4x2"},
    {"QUInt2x4Storage", "quint2x4"},
    {"UntypedStorage", "uint8"},
}};

constexpr std::string_view kFloat4Pairs = "float4_e2m1fn_x2";

std::string_view last_name(Value global) {
  return global.text().substr(global.text().rfind('.') + 1);
}

// In elements, from the offset to the last one reached; 0 for an empty view.
int64_t reach_of(const StorageView& view) {
  const auto negative = [](int64_t stride) { return stride < 0; };
  if (view.strides.size() != view.shape.size() || view.offset < 0 ||
      std::any_of(view.strides.begin(), view.strides.end(), negative)) {
    fail_damaged_pickle(fmt::format("the shape {} has the offset {} and the strides {}",
                                    to_string(view.shape), view.offset, to_string(view.strides)));
  }
  if (element_count(view.shape) == 0) return 0;
  int64_t reach = 1;
  for (size_t i = 0; i < view.shape.size(); ++i) {
    reach = checked_add(reach, checked_mul(view.shape[i] - 1, view.strides[i]));
  }
  return reach;
}

// The layout of a view that is a dense permutation; row-major where that fits too.
std::optional<Layout> dense_layout(const StorageView& view) {
  const auto fits = [&](const Layout& layout) {
    const Shape dense = strides(view.shape, layout).value();
    for (size_t i = 0; i < dense.size(); ++i) {
      if (view.shape[i] > 1 && view.strides[i] != dense[i]) return false;
    }
    return true;
  };
  Layout row_major = Layout::row_major(view.shape.size());
  if (element_count(view.shape) == 0 || fits(row_major)) return row_major;
  std::vector<int> order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return std::pair(view.strides[a], view.shape[a]) > std::pair(view.strides[b], view.shape[b]);
  });
  const Layout layout = Layout::from_order(order);
  return fits(layout) ? std::optional(layout) : std::nullopt;
}

// Only this entry is refused, so that the rest of its file stays usable.
void limit_expansion(Tensor& tensor, const Storage& storage, const Context& context) {
  constexpr int64_t kAlwaysFine = int64_t{1} << 30;
  constexpr int64_t kLargestFactor = 1024;
  const int64_t bytes = tensor.nbytes();
  if (bytes <= kAlwaysFine || (bytes - 1) / kLargestFactor < storage.bytes) return;
  const Message reason =
      say("a view that expands {} bytes to {}, past the limit of 1 GiB and {} times its storage, "
          "which `ReadOptions::expand` lifts",
          storage.bytes, bytes, kLargestFactor);
  mark_unreadable(tensor, in_words(reason, context.vocabulary).text);
}

// torch saves a conjugated or negated view as its original's bytes, and a flag.
void apply_signs(Tensor& tensor, const StorageView& view) {
  const bool is_complex = tensor.dtype.kind() == DTypeKind::kComplex;
  const bool negates_second = is_complex ? view.negated != view.conjugated : view.negated;
  if (!view.negated && !negates_second) return;
  const DType part = part_of(tensor.dtype);
  const bool is_integer = part.kind() == DTypeKind::kInteger;
  if (!is_integer && !(part.kind() == DTypeKind::kFloat && part.row().format.has_negative_zero())) {
    return mark_unreadable(tensor, "a negated view of a dtype that has no sign bit to flip");
  }
  const int64_t width = part.row().width();
  const auto negate = [=, first = view.negated](MutableBytes out, int64_t offset) {
    for (int64_t at = 0; at < std::ssize(out); at += width) {
      if (!((offset + at) / width % 2 == 0 ? first : negates_second)) continue;
      uint64_t code = 0;
      std::memcpy(&code, &out[at], width);
      code = is_integer ? 0 - code : code ^ (uint64_t{1} << (8 * width - 1));
      std::memcpy(&out[at], &code, width);
    }
  };
  tensor.payload = in_place_stage(tensor.payload, "apply the view's signs", width, negate);
}

}  // namespace

std::optional<Storage> storage_named(Value persistent_id) {
  const Value id = persistent_id[0];
  if (id[0].text() != "storage") return {};
  const auto* const known =
      std::find_if(kStorageClasses.begin(), kStorageClasses.end(),
                   [&](const auto& row) { return row.first == last_name(id[1]); });
  if (known == kStorageClasses.end()) {
    fail(ErrorKind::kUnsupported,
         "the storage class {} is unknown; save the tensor in another dtype", quote(id[1].text()));
  }
  if (id[2].text().size() > kMaxNameBytes || id[4].integer() < 0) {
    fail_damaged_pickle("a storage has a bad key or size");
  }
  Storage storage{
      .key = id[2].is_text() ? std::string(id[2].text()) : std::to_string(id[2].integer()),
      .dtype = builtin_dtype(known->second),
      .device = parse_device(id[3].text())};
  storage.bytes = checked_mul(id[4].integer(), storage.dtype.row().width());
  if (id[5].is_sequence()) storage.view_offset = id[5][1].integer();
  return storage;
}

std::string_view storage_class_of(const DType& dtype) {
  for (const auto& [name, held] : kStorageClasses) {
    if (held == dtype.name()) return name;
  }
  return {};
}

DType torch_dtype(Value global) {
  const std::string_view name = last_name(global);
  if (name == kFloat4Pairs) return opaque_dtype(std::string(name), 8);
  if (name.empty()) fail_damaged_pickle("a dtype has no name");
  try {
    return parse_dtype(name);
  } catch (const Error&) {
    return opaque_dtype(std::string(name.substr(0, kMaxNameBytes)), 0);
  }
}

Shape integers_of(Value sequence) {
  if (sequence.is(Kind::kObject)) sequence = sequence.arguments()[0];
  if (!sequence.is_sequence()) fail_damaged_pickle("a shape is expected");
  Layout::row_major(sequence.size());  // for its check of the rank
  Shape numbers;
  for (size_t i = 0; i < sequence.size(); ++i) numbers.push_back(sequence[i].integer());
  return numbers;
}

std::string StorageView::identity() const {
  return fmt::format("{} {} {} {} {} {} {}", dtype.name(), offset, to_string(shape),
                     to_string(strides), conjugated, negated, storage.key);
}

void fill_from_view(Tensor& tensor, const StorageView& view, const StorageFinder& finder,
                    const Reading& reading) {
  tensor.dtype = view.dtype;
  tensor.device = view.storage.device;
  if (view.dtype.bits() == 0 || view.dtype.row().is_packed() || view.dtype.block() > 1) {
    tensor.shape = view.shape;
    tensor.layout = Layout::row_major(view.shape.size());
    checked_nbytes(tensor);
    return mark_unreadable(tensor, "it is not known how torch stores " + view.dtype.name());
  }
  const int64_t width = view.dtype.row().width();
  const int64_t reach = reach_of(view);
  const Range range{reach == 0 ? 0 : checked_mul(view.offset, width), checked_mul(reach, width)};
  if (checked_add(range.offset, range.size) > view.storage.bytes) {
    fail(ErrorKind::kBadInput,
         "the view (offset {}, shape {}, strides {}) reaches byte {} of a storage of {}; the file "
         "is damaged",
         view.offset, to_string(view.shape), to_string(view.strides), range.end(),
         view.storage.bytes);
  }
  const std::optional<Layout> dense = dense_layout(view);
  tensor.shape = dense ? view.shape : Shape{reach};
  tensor.layout = dense.value_or(Layout::row_major(1));
  tensor.payload = finder.bytes(view.storage, range);
  if (finder.big_endian) tensor.payload = from_big_endian(tensor.payload, tensor.dtype);
  if (!dense) {
    tensor = gathered(tensor, view.shape, Layout::row_major(view.shape.size()),
                      strided_addressing(0, view.strides), Verify::kChecksum);
  }
  apply_signs(tensor, view);
  if (tensor.dtype.name() == kFloat4Pairs && tensor.payload) {
    tensor = tensorctl::view(logical(tensor), builtin_dtype("float4_e2m1fn"));
  }
  if (!reading.options.expand) limit_expansion(tensor, view.storage, reading.context);
  tensor.layout_is_incidental = true;
  checked_nbytes(tensor);
}

}  // namespace tensorctl
