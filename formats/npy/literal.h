// The subset of Python literals that npy headers use.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tensorctl {

struct Literal {
  enum class Kind { kNone, kBool, kInteger, kString, kTuple, kList, kDict };
  Kind kind = Kind::kNone;
  std::int64_t number = 0;     // kBool, kInteger
  std::string_view source;     // the text it was read from
  std::vector<Literal> items;  // a dict has key, value, key, value...

  // A string's content. Escapes stay as they are written: no key or type code has any.
  std::string_view text() const;
};

// The result points into `text`.
Literal parse_literal(std::string_view text);

}  // namespace tensorctl
