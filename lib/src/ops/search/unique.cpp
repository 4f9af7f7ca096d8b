// Every value becomes an unsigned key of its own width that sorts as the value does. Keys of up to
// 16 bits are counted in a histogram, and wider ones are sorted.
#include <algorithm>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "ops/search/bounds.h"
#include "ops/search/sorted_runs.h"
#include "ops/values/elements.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

class KeyCoding {
 public:
  explicit KeyCoding(const DTypeRow& dtype)
      : format_(dtype.format),
        is_bool_(dtype.kind == DTypeKind::kBool),
        has_sign_(dtype.kind == DTypeKind::kFloat && dtype.format.has_zero()),
        mask_(dtype.mask()),
        top_(has_sign_ || dtype.is_signed ? uint64_t{1} << (dtype.bits - 1) : 0),
        last_number_(dtype.format.max_code() + (dtype.format.has_infinity() ? 1 : 0)) {}

  // A float's key is its signed magnitude plus `top_ - 1`. So both zeros meet, and the highest key
  // is free for NaN even where every magnitude is a number.
  uint64_t key(uint64_t code) const {
    if (is_bool_) return code != 0 ? 1 : 0;
    if (!has_sign_) return code ^ top_;
    const uint64_t magnitude = code & (top_ - 1);
    if (magnitude > last_number_ || (code == top_ && !format_.has_negative_zero())) return mask_;
    return (code >= top_ ? top_ - magnitude : top_ + magnitude) - 1;
  }

  uint64_t code(uint64_t key) const {
    if (!has_sign_) return key ^ top_;
    if (key == mask_) return format_.nan_code();
    return key + 1 >= top_ ? key + 1 - top_ : top_ | (top_ - key - 1);
  }

 private:
  FloatFormat format_;
  bool is_bool_;
  bool has_sign_;
  uint64_t mask_;
  uint64_t top_;
  uint64_t last_number_;
};

template <typename T>
Bytes bytes_in(std::span<T> items) {
  return {reinterpret_cast<const uint8_t*>(items.data()), items.size_bytes()};
}

struct Distinct {
  Spool values;
  Spool counts;
};

template <typename Code>
void count_codes(const Context& context, const Tensor& tensor, const PayloadPtr& values,
                 Distinct& out) {
  const size_t codes = tensor.dtype.row().mask() + 1;
  const KeyCoding coding(tensor.dtype.row());
  std::vector<int64_t> by_key(codes);
  const auto process = [&](const Block& block, Workspace& workspace) -> Commit {
    const MutableBytes memory = workspace.take(static_cast<int64_t>(codes * sizeof(uint32_t)));
    const std::span by_code(reinterpret_cast<uint32_t*>(memory.data()), codes);
    std::fill(by_code.begin(), by_code.end(), 0);
    for (size_t at = 0; at < block.bytes.size(); at += sizeof(Code)) {
      ++by_code[load<Code>(&block.bytes[at])];
    }
    return [&, by_code] {
      for (size_t code = 0; code < codes; ++code) {
        if (by_code[code] > 0) by_key[coding.key(code)] += by_code[code];
      }
    };
  };
  scan(context, {&tensor, 1},
       [&](size_t) { return Job{.payload = values, .unit = sizeof(Code), .process = process}; });
  for (size_t key = 0; key < codes; ++key) {
    if (by_key[key] == 0) continue;
    const auto code = static_cast<Code>(coding.code(key));
    out.values.write(bytes_in(std::span(&code, 1)));
    out.counts.write(bytes_in(std::span(&by_key[key], 1)));
  }
}

template <typename Key>
void sort_codes(const Context& context, const Tensor& tensor, const PayloadPtr& values, bool counts,
                Distinct& out) {
  const KeyCoding coding(tensor.dtype.row());
  KeySorting<Key> sorting{.wants_counts = counts};
  sorting.to_keys = [coding](std::span<Key> keys) {
    for (Key& key : keys) key = static_cast<Key>(coding.key(key));
  };
  sorting.emit = [&out, coding](std::span<Key> keys, std::span<const int64_t> repeats) -> Commit {
    for (Key& key : keys) key = static_cast<Key>(coding.code(key));
    return [&out, keys, repeats] {
      out.values.write(bytes_in(keys));
      out.counts.write(bytes_in(repeats));
    };
  };
  sort_distinct(context, tensor, values, sorting);
}

}  // namespace

std::vector<Tensor> unique(const Tensor& tensor, bool counts, const Context& context) {
  return with_error_context(tensor, [&] {
    if (tensor.dtype.kind() == DTypeKind::kComplex) {
      fail(ErrorKind::kUnsupported,
           "complex values have no order, so unique refuses them; `view(dtype)` can give their "
           "parts");
    }
    const PayloadPtr values = unordered_values_of(tensor, "unique");
    const int64_t width = tensor.dtype.row().width();
    Distinct found;
    if (width <= 2) {
      (width == 1 ? count_codes<uint8_t> : count_codes<uint16_t>)(context, tensor, values, found);
    } else {
      (width == 4 ? sort_codes<uint32_t> : sort_codes<uint64_t>)(context, tensor, values, counts,
                                                                 found);
    }
    const int64_t rows = found.values.position() / width;
    const std::vector<Bound> bounds = unique_bound(tensor, counts);
    std::vector<Tensor> results = {
        result_within(bounds[0], rows, tensor, packed(found.values.finish(), tensor.dtype))};
    if (counts) results.push_back(result_within(bounds[1], rows, tensor, found.counts.finish()));
    return results;
  });
}

}  // namespace tensorctl
