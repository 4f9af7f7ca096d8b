#include "show/brackets.h"

#include <algorithm>
#include <utility>

namespace tensorctl {
namespace {

constexpr int64_t kMeasured = 1 << 18;
constexpr size_t kTextAtOnce = 256 << 10;

}  // namespace

Brackets::Brackets(const Edges& edges, const PrintOptions& options, const TextSink& sink,
                   std::string head)
    : edges_(edges),
      options_(options),
      sink_(sink),
      rank_(edges.shape().size()),
      text_(std::move(head)),
      to_measure_(options.json ? 0 : kMeasured),
      index_(rank_, 0) {}

void Brackets::add(std::string_view words) {
  std::string_view rest = words;
  for (; to_measure_ > 0 && !rest.empty(); --to_measure_) measure(take_word(rest));
  held_ += words.substr(0, words.size() - rest.size());
  if (to_measure_ > 0) return;
  put_all(std::exchange(held_, {}));
  put_all(rest);
}

void Brackets::finish() {
  put_all(held_);
  if (begun_) {
    text_.append(owed_, ' ').append(rank_, ']');
  } else {
    text_ += "[]";
  }
  sink_(text_ + (options_.json ? "}\n" : "\n"));
}

Brackets::Word Brackets::take_word(std::string_view& words) {
  const Word word{words.substr(kWordHead, static_cast<uint8_t>(words[0])),
                  static_cast<uint8_t>(words[1])};
  words.remove_prefix(kWordHead + word.text.size());
  return word;
}

void Brackets::measure(const Word& word) {
  if (word.point != kNoPoint) {
    left_ = std::max(left_, word.point);
    right_ = std::max(right_, std::ssize(word.text) - word.point);
  }
  widest_ = std::max({widest_, left_ + right_, std::ssize(word.text)});
}

void Brackets::put_all(std::string_view words) {
  while (!words.empty()) {
    put(take_word(words));
    if (text_.size() < kTextAtOnce) continue;
    sink_(text_);
    text_.clear();
  }
}

void Brackets::put(const Word& word) {
  measure(word);
  if (!std::exchange(begun_, true)) {
    text_.append(rank_, '[');
    column_ = static_cast<int64_t>(rank_);
  } else if (const size_t closed = advance(); closed > 0) {
    start_row(closed);
  } else if (options_.json) {
    text_ += ',';
  } else {
    if (edges_.follows_gap(rank_ - 1, index_.back())) {
      make_room(3);
      text_ += "...";
      column_ += 3;
    }
    make_room(widest_);
  }
  if (options_.json) {
    text_ += word.text;
    return;
  }
  const int64_t size = std::ssize(word.text);
  owed_ = word.point == kNoPoint ? 0 : right_ - (size - word.point);
  text_.append(widest_ - owed_ - size, ' ');
  if (options_.colour && word.point == kNoPoint) {
    text_.append("\x1b[1;31m").append(word.text).append("\x1b[0m");
  } else {
    text_ += word.text;
  }
  column_ += widest_;
}

// Steps to the next element, and returns how many brackets close before it.
size_t Brackets::advance() {
  size_t axis = rank_ - 1;
  for (; ++index_[axis] == edges_.shape()[axis]; --axis) index_[axis] = 0;
  return rank_ - 1 - axis;
}

void Brackets::start_row(size_t closed) {
  const size_t open = rank_ - closed;
  text_.append(std::exchange(owed_, 0), ' ').append(closed, ']');
  if (options_.json) {
    text_ += ',';
  } else {
    text_.append(closed, '\n').append(open, ' ');
    if (edges_.follows_gap(open - 1, index_[open - 1])) {
      text_.append("...").append(closed, '\n').append(open, ' ');
    }
  }
  text_.append(closed, '[');
  column_ = static_cast<int64_t>(rank_);
}

// A space or a new line. Every line leaves room for all the closing brackets.
void Brackets::make_room(int64_t width) {
  const auto rank = static_cast<int64_t>(rank_);
  if (options_.width > 0 && column_ + 1 + width + rank > options_.width) {
    text_.append(1, '\n').append(rank_, ' ');
    column_ = rank;
  } else {
    text_.append(owed_ + 1, ' ');
    ++column_;
  }
  owed_ = 0;
}

}  // namespace tensorctl
