#include "ops/compute/reducers.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/sums.h"
#include "ops/compute/term.h"

namespace tensorctl {
namespace {

class FloatSum final : public Reducer {
 public:
  explicit FloatSum(bool is_double) : Reducer(8, 8), is_double_(is_double) {}

  void reduce(const uint8_t* values, int64_t rows, int64_t columns, int64_t,
              uint8_t* states) const override {
    sum_columns({values, rows * columns, is_double_}, columns, states);
  }
  void merge(uint8_t* states, const uint8_t* later, int64_t columns) const override {
    for (int64_t at = 0; at < 8 * columns; at += 8)
      store(states + at, load<double>(states + at) + load<double>(later + at));
  }
  void finish(const uint8_t* states, int64_t columns, uint8_t* results) const override {
    std::memcpy(results, states, 8 * columns);
  }

 private:
  bool is_double_;
};

// A reducer from a Rule, which says what one Value makes of a State, and how two states join.
template <typename Rule>
class RuleReducer final : public Reducer {
 public:
  using Value = Rule::Value;
  using State = Rule::State;

  RuleReducer(Rule rule, int64_t result_size) : Reducer(sizeof(State), result_size), rule_(rule) {}

  void reduce(const uint8_t* values, int64_t rows, int64_t columns, int64_t first,
              uint8_t* states) const override {
    const auto at = [&](int64_t row, int64_t column) {
      return Rule::of(load<Value>(values + (row * columns + column) * sizeof(Value)), first + row);
    };
    if (columns == 1) {
      State state = at(0, 0);
      for (int64_t row = 1; row < rows; ++row) Rule::join(state, at(row, 0));
      return store(states, state);
    }
    for (int64_t i = 0; i < columns; ++i) store(states + i * sizeof(State), at(0, i));
    for (int64_t row = 1; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) join(states + i * sizeof(State), at(row, i));
    }
  }
  void merge(uint8_t* states, const uint8_t* later, int64_t columns) const override {
    for (int64_t i = 0; i < columns; ++i)
      join(states + i * sizeof(State), load<State>(later + i * sizeof(State)));
  }
  void finish(const uint8_t* states, int64_t columns, uint8_t* results) const override {
    for (int64_t i = 0; i < columns; ++i)
      rule_.write(load<State>(states + i * sizeof(State)), results + i * result_bytes);
  }

 private:
  static void join(uint8_t* place, const State& later) {
    auto state = load<State>(place);
    Rule::join(state, later);
    store(place, state);
  }

  Rule rule_;
};

// In 128 bits, so that only a total that does not fit is an error, whatever the order.
struct IntegerSum {
  using Value = int64_t;
  using State = __int128_t;

  static State of(Value value, int64_t) { return value; }
  static void join(State& sum, const State& later) { sum += later; }
  static void write(const State& sum, uint8_t* out) {
    if (sum != static_cast<int64_t>(sum)) fail_with(Fault::kOverflow, " in a sum");
    store(out, static_cast<int64_t>(sum));
  }
};

template <typename T>
struct Ranked {
  T value;
  int64_t index;

  void write(bool gives_index, uint8_t* out) const {
    gives_index ? store(out, index) : store(out, value);
  }
};

template <bool kLargest, typename T>
bool beats(T challenger, T holder) {
  // Written so that the usual case, no, takes one comparison.
  return !(kLargest ? challenger <= holder : challenger >= holder) && !std::isnan(holder);
}

template <typename T, bool kLargest>
struct Extreme {
  using Value = T;
  using State = Ranked<T>;

  static State of(Value value, int64_t index) { return {value, index}; }
  static void join(State& best, const State& later) {
    if (beats<kLargest>(later.value, best.value)) best = later;
  }
  void write(const State& best, uint8_t* out) const { best.write(gives_index, out); }

  bool gives_index = false;
};

// A state is a count, and then that many entries, best first.
template <typename T>
class Top final : public Reducer {
 public:
  Top(int64_t k, bool gives_index)
      : Reducer(8 + k * kEntryBytes, k * (gives_index ? 8 : int64_t{sizeof(T)})),
        k_(k),
        gives_index_(gives_index) {}

  void reduce(const uint8_t* values, int64_t rows, int64_t, int64_t first,
              uint8_t* state) const override {
    std::vector<Ranked<T>> best;  // a heap, with the worst on top
    best.reserve(std::min(k_, rows));
    for (int64_t row = 0; row < rows; ++row) {
      const T value = load<T>(values + row * sizeof(T));
      if (std::ssize(best) == k_) {
        if (!beats<true>(value, best[0].value)) continue;
        std::pop_heap(best.begin(), best.end(), precedes);
        best.pop_back();
      }
      best.push_back({value, first + row});
      std::push_heap(best.begin(), best.end(), precedes);
    }
    std::sort_heap(best.begin(), best.end(), precedes);
    put(best, state);
  }
  void merge(uint8_t* state, const uint8_t* later, int64_t) const override {
    const std::vector<Ranked<T>> a = entries_of(state);
    const std::vector<Ranked<T>> b = entries_of(later);
    std::vector<Ranked<T>> both(a.size() + b.size());
    std::merge(a.begin(), a.end(), b.begin(), b.end(), both.begin(), precedes);
    put(both, state);
  }
  void finish(const uint8_t* state, int64_t, uint8_t* results) const override {
    for (int64_t i = 0; i < k_; ++i) {
      load<Ranked<T>>(state + 8 + i * kEntryBytes)
          .write(gives_index_, results + i * (result_bytes / k_));
    }
  }

 private:
  static constexpr int64_t kEntryBytes = sizeof(Ranked<T>);

  static bool precedes(const Ranked<T>& a, const Ranked<T>& b) {
    return beats<true>(a.value, b.value) || (!beats<true>(b.value, a.value) && a.index < b.index);
  }
  static std::vector<Ranked<T>> entries_of(const uint8_t* state) {
    std::vector<Ranked<T>> entries(load<int64_t>(state));
    std::memcpy(entries.data(), state + 8, entries.size() * kEntryBytes);
    return entries;
  }
  void put(const std::vector<Ranked<T>>& entries, uint8_t* state) const {
    const int64_t count = std::min(k_, std::ssize(entries));
    store(state, count);
    std::memcpy(state + 8, entries.data(), count * kEntryBytes);
  }

  int64_t k_;
  bool gives_index_;
};

template <typename Make>
std::shared_ptr<const Reducer> for_lane(Lane lane, const Make& make) {
  if (lane == Lane::kInt64) return make(int64_t{});
  if (lane == Lane::kFloat32) return make(float{});
  return make(double{});
}

}  // namespace

std::shared_ptr<const Reducer> sum_reducer(Lane lane) {
  if (is_float(lane)) return std::make_shared<FloatSum>(lane == Lane::kFloat64);
  return std::make_shared<RuleReducer<IntegerSum>>(IntegerSum{}, 8);
}

std::shared_ptr<const Reducer> extreme_reducer(Lane lane, bool largest, bool gives_index) {
  const int64_t width = gives_index ? 8 : width_of(lane);
  return for_lane(lane, [&]<typename T>(T) -> std::shared_ptr<const Reducer> {
    using Largest = Extreme<T, true>;
    using Smallest = Extreme<T, false>;
    if (largest) return std::make_shared<RuleReducer<Largest>>(Largest{gives_index}, width);
    return std::make_shared<RuleReducer<Smallest>>(Smallest{gives_index}, width);
  });
}

std::shared_ptr<const Reducer> top_reducer(Lane lane, int64_t k, bool gives_index) {
  return for_lane(lane, [&]<typename T>(T) { return std::make_shared<Top<T>>(k, gives_index); });
}

}  // namespace tensorctl
