// Turns values' texts into a payload, and works out the dtype unless ReadOptions::dtype names it.
#pragma once

#include "format.h"
#include "pipeline/spool.h"
#include "text/text_input.h"

namespace tensorctl {

class Values {
 public:
  explicit Values(const Reading& reading);

  // False, with nothing added, if the text is no value at all. Throws for one that does not fit.
  [[nodiscard]] bool add(std::string_view text, Place place);

  // Of the values so far.
  DType dtype() const;
  PayloadPtr finish();

 private:
  enum class Seen { kNothing, kTruths, kIntegers, kFloats };
  struct Example {
    std::string text;
    Place place;
  };

  bool add_inferred(std::string_view text, Place place);
  void add_integer(std::string_view text, Place place);
  void move_on_to(Seen seen, std::string_view text, Place place);
  void turn_integers_into_floats();

  bool add_named(std::string_view text, Place place);
  std::optional<uint64_t> float_code(std::string_view text, Place place);
  std::optional<uint64_t> integer_code(std::string_view text, Place place) const;
  [[noreturn]] void fail_range(std::string_view text, Place place) const;

  void append(uint64_t code, int64_t width);
  void flush();

  const Reading& reading_;
  std::optional<DType> named_;
  DType part_;  // of `named_`, or float64
  Seen seen_ = Seen::kNothing;
  // The first integers that are not uint64, not int64 and not float64.
  std::optional<Example> negative_, above_int64_, not_a_float_;
  int64_t flushed_ = 0;  // nonzero values that became zero
  std::vector<uint8_t> pending_;
  size_t pending_size_ = 0;
  Spool spool_;
};

// For text that Values::add has turned down.
[[noreturn]] void fail_not_a_number(std::string_view text, Place place, std::string_view remedy);

}  // namespace tensorctl
