#include "ops/search/sorted_runs.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "pipeline/spool.h"

namespace tensorctl {
namespace {

constexpr int64_t kRunBytes = 4 << 20;

template <typename T>
std::span<T> take(Workspace& workspace, size_t count) {
  return {reinterpret_cast<T*>(workspace.take(count * sizeof(T)).data()), count};
}

// By digits, lowest first. The result is in `keys` or in the workspace.
template <typename Key>
std::span<Key> sorted(std::span<Key> keys, Workspace& workspace) {
  constexpr size_t kDigitBits = 11;
  constexpr size_t kDigits = size_t{1} << kDigitBits;
  if (keys.size() < kDigits) {
    std::sort(keys.begin(), keys.end());
    return keys;
  }
  std::span<Key> other = take<Key>(workspace, keys.size());
  for (size_t shift = 0; shift < 8 * sizeof(Key); shift += kDigitBits) {
    std::array<uint32_t, kDigits> places{};
    for (const Key key : keys) ++places[(key >> shift) % kDigits];
    if (places[(keys[0] >> shift) % kDigits] == keys.size()) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), uint32_t{0});
    for (const Key key : keys) other[places[(key >> shift) % kDigits]++] = key;
    std::swap(keys, other);
  }
  return keys;
}

template <typename Key>
using Runs = std::vector<std::span<const Key>>;

template <typename Key>
size_t count_up_to(const Runs<Key>& runs, Key last) {
  size_t count = 0;
  for (const auto run : runs) count += std::upper_bound(run.begin(), run.end(), last) - run.begin();
  return count;
}

// Takes off the front of the runs a piece that fits in a block, or else every copy of one key.
template <typename Key>
Runs<Key> take_piece(Runs<Key>& runs) {
  constexpr size_t kMost = kRunBytes / sizeof(Key);
  Key low = std::numeric_limits<Key>::max();
  Key high = 0;
  for (const auto run : runs) {
    low = std::min(low, run.front());
    high = std::max(high, run.back());
  }
  while (low < high) {
    const Key middle = high - (high - low) / 2;
    const size_t count = count_up_to(runs, middle);
    if (count > kMost) {
      high = middle - 1;
      continue;
    }
    low = middle;
    if (count > kMost / 2) break;
  }
  Runs<Key> piece;
  for (auto& run : runs) {
    const size_t count = std::upper_bound(run.begin(), run.end(), low) - run.begin();
    if (count > 0) piece.push_back(run.first(count));
    run = run.subspan(count);
  }
  std::erase_if(runs, [](std::span<const Key> run) { return run.empty(); });
  return piece;
}

template <typename Key>
Commit merge_piece(const Runs<Key>& piece, const KeySorting<Key>& sorting, Workspace& workspace) {
  size_t total = 0;
  for (const auto run : piece) total += run.size();
  const bool one_key = total > kRunBytes / sizeof(Key);
  std::span<Key> keys = take<Key>(workspace, one_key ? 1 : total);
  keys[0] = piece[0][0];
  if (!one_key) {
    auto next = keys.begin();
    for (const auto run : piece) next = std::copy(run.begin(), run.end(), next);
    if (piece.size() > 1) keys = sorted(keys, workspace);
  }
  const std::span<int64_t> counts =
      take<int64_t>(workspace, sorting.wants_counts ? keys.size() : 0);
  size_t distinct = 0;
  for (size_t begin = 0, end = 0; begin < keys.size(); begin = end, ++distinct) {
    while (end < keys.size() && keys[end] == keys[begin]) ++end;
    keys[distinct] = keys[begin];
    if (sorting.wants_counts) {
      counts[distinct] = static_cast<int64_t>(one_key ? total : end - begin);
    }
  }
  return sorting.emit(keys.first(distinct), counts.first(std::min(distinct, counts.size())));
}

}  // namespace

template <typename Key>
void sort_distinct(const Context& context, const Tensor& tensor, const PayloadPtr& values,
                   const KeySorting<Key>& sorting) {
  Spool spool;
  std::vector<size_t> lengths;
  const auto make_run = [&](const Block& block, Workspace& workspace) -> Commit {
    std::span<Key> keys = take<Key>(workspace, block.bytes.size() / sizeof(Key));
    if (keys.empty()) return {};
    std::memcpy(keys.data(), block.bytes.data(), block.bytes.size());
    sorting.to_keys(keys);
    keys = sorted(keys, workspace);
    if (!sorting.wants_counts) {
      keys = keys.first(std::unique(keys.begin(), keys.end()) - keys.begin());
    }
    return [&, keys] {
      spool.write(Bytes(reinterpret_cast<const uint8_t*>(keys.data()), keys.size_bytes()));
      lengths.push_back(keys.size());
    };
  };
  const int64_t unit = std::min(kRunBytes, values->size() + int64_t{sizeof(Key)});
  scan(context, {&tensor, 1},
       [&](size_t) { return Job{.payload = values, .unit = unit, .process = make_run}; });

  const Mapping all = addressable(context, spool.finish(), Verify::kNothing);
  Runs<Key> runs;
  const auto* next = reinterpret_cast<const Key*>(all.bytes.data());
  runs.reserve(lengths.size());
  for (const size_t length : lengths) runs.emplace_back(std::exchange(next, next + length), length);
  run_tasks(context, std::ssize(runs), [&](Workspace& workspace) -> Work {
    if (runs.empty()) return {};
    return [&, piece = take_piece(runs)] { return merge_piece(piece, sorting, workspace); };
  });
}

template void sort_distinct(const Context&, const Tensor&, const PayloadPtr&,
                            const KeySorting<uint32_t>&);
template void sort_distinct(const Context&, const Tensor&, const PayloadPtr&,
                            const KeySorting<uint64_t>&);

}  // namespace tensorctl
