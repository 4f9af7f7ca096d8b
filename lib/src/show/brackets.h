// Lays the texts of elements out as a nested array.
#pragma once

#include <string>
#include <string_view>

#include "show/edges.h"

namespace tensorctl {

// Words are the texts of elements, each led by two bytes: its length, and how much of it lies left
// of the point on which a column is aligned. So they can be made in parallel and laid out in order.
inline constexpr size_t kWordHead = 2;
// In place of the second byte, for NaN and infinity, which are aligned to the right.
inline constexpr uint8_t kNoPoint = 255;

// Columns are as wide as the first quarter of a million elements need, and widen if a later one
// needs more. So output starts at once, and a pipe needs no second pass.
class Brackets {
 public:
  // The arguments outlive the object. `head` goes before the array.
  Brackets(const Edges& edges, const PrintOptions& options, const TextSink& sink, std::string head);

  void add(std::string_view words);
  void finish();

 private:
  struct Word {
    std::string_view text;
    int64_t point = 0;
  };

  static Word take_word(std::string_view& words);
  void measure(const Word& word);
  void put_all(std::string_view words);
  void put(const Word& word);
  size_t advance();
  void start_row(size_t closed);
  void make_room(int64_t width);

  const Edges& edges_;
  const PrintOptions& options_;
  const TextSink& sink_;
  size_t rank_;
  std::string text_;  // for the sink
  std::string held_;  // words that wait for the widths
  int64_t to_measure_;
  int64_t left_ = 0;
  int64_t right_ = 0;
  int64_t widest_ = 0;
  bool begun_ = false;
  Shape index_;         // of the last word put
  int64_t column_ = 0;  // where that word's cell ends
  int64_t owed_ = 0;    // spaces of that cell, written only if the line goes on
};

}  // namespace tensorctl
