// Reads a pickle as inert data. Nothing is imported and nothing is called: a call is just a node
// that records its callee and arguments.
#pragma once

#include <deque>
#include <string>

#include "store/source.h"

namespace tensorctl {

class Pickle;

// A view of one node of a Pickle. Nodes may be shared, and may contain themselves.
class Value {
 public:
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInteger,
    kFloat,
    kHugeInteger,  // past 64 bits; text() is hexadecimal or decimal
    kString,
    kBytes,   // also Python 2's str
    kGlobal,  // text() is "module.name"
    // Those from here on have items.
    kTuple,
    kList,  // also sets
    kDict,  // key, value, key, value...
    kPersistentId,
    kObject,
  };

  Value(const Pickle& pickle, uint32_t id) : pickle_(&pickle), id_(id) {}

  uint32_t id() const { return id_; }
  Kind kind() const;
  bool is(Kind other) const { return kind() == other; }
  bool is_sequence() const { return is(Kind::kTuple) || is(Kind::kList); }
  bool is_text() const { return is(Kind::kString) || is(Kind::kBytes); }

  // The opcode that made it, which tells a set from a list, and a call from a new object.
  uint8_t opcode() const;
  // Of a global: the length of the module's name within text().
  size_t module_size() const;

  // These two throw if the node is of another kind.
  int64_t integer() const;
  double real() const;
  // Empty if the node has none.
  std::string_view text() const;

  size_t size() const;
  // None if there is no such item.
  Value operator[](size_t index) const;
  // The value for a string key of a dict; None if there is none.
  Value find(std::string_view key) const;

  // A member of an object's state, with or without __slots__; None if there is none.
  Value attribute(std::string_view name) const;

  // The parts of an object; None where it lacks one.
  Value callee() const { return (*this)[0]; }
  Value arguments() const { return (*this)[1]; }
  Value state() const { return (*this)[2]; }
  Value entries() const { return (*this)[3]; }   // a dict, from SETITEM
  Value elements() const { return (*this)[4]; }  // a list, from APPEND
  Value keywords() const { return (*this)[5]; }  // a dict, from NEWOBJ_EX

 private:
  const Pickle* pickle_;
  uint32_t id_;
};

class Pickle {
 public:
  // Reads up to and including STOP.
  explicit Pickle(Source& source);

  Value root() const { return {*this, root_}; }
  uint8_t protocol() const { return protocol_; }
  size_t node_count() const { return nodes_.size(); }

 private:
  friend class Value;
  class Machine;

  void charge(size_t steps) const;

  struct Node {
    Value::Kind kind = Value::Kind::kNone;
    uint8_t opcode = 0;
    uint16_t module_size = 0;
    uint32_t size = 0;  // of a text, or the number of items
    int64_t data = 0;   // a number's bits, or an offset in texts_ or in items_
  };
  std::deque<Node> nodes_;  // the first are None, False and True
  // Each node's items side by side. A list or a dict has room for the next power of two.
  std::deque<uint32_t> items_;
  std::string texts_;
  uint32_t root_ = 0;
  uint8_t protocol_ = 0;
  mutable size_t steps_ = 0;  // items looked at, and text at four bytes a step
};

// With __slots__, an object's state is a pair of dicts.
Value attribute_in(Value state, std::string_view name);

// The last part of a global's name, cut short if it is very long.
std::string_view class_name(Value global);

[[noreturn]] void fail_damaged_pickle(std::string_view fault);

}  // namespace tensorctl
