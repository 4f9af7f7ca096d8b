#include "torch/pickle.h"

#include <algorithm>
#include <bit>

#include "common/reading.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"
#include "pipeline/digest.h"

namespace tensorctl {
namespace {

using Kind = Value::Kind;

// A checkpoint with the most tensors that a file may have needs about half of this.
constexpr size_t kMostValues = 32 * kMaxTensors;
// A tensor needs none, and a module a few.
constexpr size_t kMostListsAndDicts = 4 * kMaxTensors;
constexpr size_t kMostSteps = 400 * kMaxTensors;
// Past this many, a node needs two bytes of the pickle, as all but () have when Python writes them.
// That holds memory to about ten times the pickle's size.
constexpr size_t kFreeNodes = 1'000'000;
constexpr uint32_t kNone = 0;
constexpr uint32_t kFalse = 1;
constexpr uint32_t kTrue = 2;
constexpr size_t kFilledLater = 3;  // an object's state, entries and elements

}  // namespace

void fail_damaged_pickle(std::string_view fault) {
  fail(ErrorKind::kBadInput, "the checkpoint's pickle is damaged: {}; save or download it again",
       fault);
}

class Pickle::Machine {
 public:
  Machine(Pickle& pickle, Source& source)
      : pickle_(pickle), source_(source), start_(source.position()) {}

  uint32_t run() {
    pickle_.nodes_ = {{}, {Kind::kBool, 0x89, 0, 0, 0}, {Kind::kBool, 0x88, 0, 0, 1}};
    for (uint8_t opcode = 0; (opcode = number<uint8_t>()) != '.';) {
      opcode_ = opcode;
      if (!push_scalar(opcode) && !build(opcode) && !manage(opcode)) {
        fail_damaged_pickle(fmt::format("opcode 0x{:02x} at byte {} is unknown", opcode,
                                        source_.position() - start_ - 1));
      }
      check_size();
    }
    return pop();
  }

 private:
  void check_size() const {
    const size_t nodes = pickle_.nodes_.size();
    if (std::max({nodes, stack_.size(), marks_.size(), memo_.size()}) > kMostValues)
      fail(ErrorKind::kLimit, "the pickle has more values than the limit of {}", kMostValues);
    if (nodes > kFreeNodes &&
        nodes - kFreeNodes > static_cast<size_t>(source_.position() - start_) / 2) {
      fail(ErrorKind::kLimit,
           "the pickle has more values than the limit of {} and one for every two of its bytes; "
           "Python writes no such pickle, so save or download it again",
           kFreeNodes);
    }
  }

  std::string read(uint64_t count) { return read_in_header(source_, start_, count, "the pickle"); }

  template <typename T>
  T number() {
    return load<T>(read(sizeof(T)).data());
  }

  std::string line() {
    std::string text;
    for (char c = 0; (c = number<char>()) != '\n';) text += c;
    return text;
  }

  int64_t decimal_line() {
    const std::optional<int64_t> value = parse_integer(line());
    if (!value) fail_damaged_pickle("a memo index is not a number");
    return *value;
  }

  uint32_t add(Kind kind, uint32_t size, int64_t data) {
    pickle_.nodes_.push_back({kind, opcode_, 0, size, data});
    return static_cast<uint32_t>(pickle_.nodes_.size() - 1);
  }

  static size_t room_for(size_t items) { return items == 0 ? 0 : std::bit_ceil(items); }

  uint32_t add_items(Kind kind, const std::vector<uint32_t>& items) {
    std::deque<uint32_t>& all = pickle_.items_;
    const size_t first = all.size();
    all.insert(all.end(), items.begin(), items.end());
    if (kind == Kind::kList || kind == Kind::kDict) {
      if (++lists_and_dicts_ > kMostListsAndDicts) {
        fail(ErrorKind::kLimit,
             "the pickle has more lists and dicts than the limit of {}; save the tensors without "
             "them",
             kMostListsAndDicts);
      }
      all.resize(first + room_for(items.size()));
    }
    return add(kind, static_cast<uint32_t>(items.size()), static_cast<int64_t>(first));
  }

  // A list that outgrows its room moves to the end, unless it is there already.
  void append_items(Node& node, const std::vector<uint32_t>& items) {
    std::deque<uint32_t>& all = pickle_.items_;
    const size_t size = node.size + items.size();
    if (size > room_for(node.size)) {
      if (node.data + room_for(node.size) != all.size()) {
        const int64_t old = std::exchange(node.data, std::ssize(all));
        for (uint32_t i = 0; i < node.size; ++i) all.push_back(all[old + i]);
      }
      all.resize(node.data + room_for(size));
    }
    std::ranges::copy(items, all.begin() + node.data + node.size);
    node.size = static_cast<uint32_t>(size);
  }

  bool push(uint32_t id) {
    stack_.push_back(id);
    return true;
  }
  bool push(Kind kind, int64_t data) { return push(add(kind, 0, data)); }
  bool push_items(Kind kind, const std::vector<uint32_t>& items) {
    if (kind == Kind::kDict && items.size() % 2 != 0) fail_damaged_pickle("a key has no value");
    return push(add_items(kind, items));
  }
  bool push_text(Kind kind, std::string_view text) {
    // STACK_GLOBAL can copy a remembered text over and over.
    check_header_size(pickle_.texts_.size() / 2);
    push(add(kind, static_cast<uint32_t>(text.size()), std::ssize(pickle_.texts_)));
    pickle_.texts_ += text;
    return true;
  }

  std::vector<uint32_t> pop_many(size_t count) {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count) {
      fail_damaged_pickle("its stack runs empty");
    }
    std::vector<uint32_t> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  uint32_t pop() { return pop_many(1)[0]; }
  uint32_t top() {
    push(pop());
    return stack_.back();
  }
  std::vector<uint32_t> pop_to_mark() {
    if (marks_.empty()) fail_damaged_pickle("a mark is missing");
    std::vector<uint32_t> items = pop_many(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  bool push_decimal(std::string text) {
    if (text == "00" || text == "01") return push(Kind::kBool, text[1] - '0');
    if (text.ends_with('L')) text.pop_back();
    const std::optional<int64_t> value = parse_integer(text);
    return value ? push(Kind::kInteger, *value) : push_text(Kind::kHugeInteger, text);
  }

  // Little-endian two's complement.
  bool push_long(const std::string& bytes) {
    if (bytes.size() > 8) {
      return push_text(Kind::kHugeInteger,
                       "0x" + hexadecimal(std::string(bytes.rbegin(), bytes.rend())));
    }
    int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    return push(Kind::kInteger, value);
  }

  bool push_scalar(uint8_t opcode) {
    switch (opcode) {
      case 'N':
        return push(kNone);
      case 0x88:
        return push(kTrue);  // NEWTRUE
      case 0x89:
        return push(kFalse);  // NEWFALSE
      case 'I':
      case 'L':
        return push_decimal(line());
      case 'J':
        return push(Kind::kInteger, number<int32_t>());
      case 'K':
        return push(Kind::kInteger, number<uint8_t>());
      case 'M':
        return push(Kind::kInteger, number<uint16_t>());
      case 0x8a:
        return push_long(read(number<uint8_t>()));  // LONG1
      case 0x8b:
        return push_long(read(number<uint32_t>()));  // LONG4
      case 'G':
        return push(Kind::kFloat, static_cast<int64_t>(__builtin_bswap64(number<uint64_t>())));
      case 'U':
      case 'C':
        return push_text(Kind::kBytes, read(number<uint8_t>()));
      case 'T':
      case 'B':
        return push_text(Kind::kBytes, read(number<uint32_t>()));
      case 0x8e:  // BINBYTES8
      case 0x96:
        return push_text(Kind::kBytes, read(number<uint64_t>()));  // BYTEARRAY8
      case 0x8c:
        return push_text(Kind::kString, read(number<uint8_t>()));  // SHORT_BINUNICODE
      case 'X':
        return push_text(Kind::kString, read(number<uint32_t>()));
      case 0x8d:
        return push_text(Kind::kString, read(number<uint64_t>()));  // BINUNICODE8
      case 'c':
        return push_global();
      case 0x93: {  // STACK_GLOBAL
        const std::vector<uint32_t> parts = pop_many(2);
        return push_global(Value(pickle_, parts[0]).text(), Value(pickle_, parts[1]).text());
      }
      default:
        return false;
    }
  }

  bool push_global(std::string_view module, std::string_view name) {
    if (module.size() > kMaxNameBytes) fail_damaged_pickle("a module's name is too long");
    const auto module_size = static_cast<uint16_t>(module.size());
    push_text(Kind::kGlobal, fmt::format("{}.{}", module, name));
    pickle_.nodes_.back().module_size = module_size;
    return true;
  }

  bool push_global() {
    const std::string module = line();
    return push_global(module, line());
  }

  // The callee, its arguments, and any keywords.
  bool push_object(std::vector<uint32_t> call) {
    call.insert(call.begin() + 2, kFilledLater, kNone);
    return push_items(Kind::kObject, call);
  }

  // The class comes first, and its arguments follow loose.
  bool push_instance(uint32_t callee, const std::vector<uint32_t>& arguments) {
    return push_object({callee, add_items(Kind::kTuple, arguments)});
  }

  uint32_t& item_of(uint32_t id, size_t index) {
    return pickle_.items_[pickle_.nodes_[id].data + index];
  }

  // Adds to the list or dict on top of the stack, or to that part of an object.
  bool extend(Kind kind, const std::vector<uint32_t>& items) {
    uint32_t target = top();
    if (pickle_.nodes_[target].kind == Kind::kObject) {
      uint32_t& part = item_of(target, kind == Kind::kDict ? 3 : 4);
      if (part == kNone) part = add_items(kind, {});
      target = part;
    }
    if (pickle_.nodes_[target].kind != kind || (kind == Kind::kDict && items.size() % 2 != 0)) {
      fail_damaged_pickle("items are added to something that cannot take them");
    }
    append_items(pickle_.nodes_[target], items);
    return true;
  }

  bool build(uint8_t opcode) {
    switch (opcode) {
      case ')':
        return push_items(Kind::kTuple, {});
      case 0x85:  // TUPLE1 to TUPLE3
      case 0x86:
      case 0x87:
        return push_items(Kind::kTuple, pop_many(opcode - 0x84));
      case 't':
        return push_items(Kind::kTuple, pop_to_mark());
      case ']':
      case 0x8f:
        return push_items(Kind::kList, {});  // EMPTY_SET
      case 'l':
      case 0x91:
        return push_items(Kind::kList, pop_to_mark());  // FROZENSET
      case 'a':
        return extend(Kind::kList, pop_many(1));
      case 'e':
      case 0x90:
        return extend(Kind::kList, pop_to_mark());  // ADDITEMS
      case '}':
        return push_items(Kind::kDict, {});
      case 'd':
        return push_items(Kind::kDict, pop_to_mark());
      case 's':
        return extend(Kind::kDict, pop_many(2));
      case 'u':
        return extend(Kind::kDict, pop_to_mark());
      case 'Q':
        return push_items(Kind::kPersistentId, pop_many(1));
      case 'R':
      case 0x81:
        return push_object(pop_many(2));  // NEWOBJ
      case 0x92:
        return push_object(pop_many(3));  // NEWOBJ_EX
      case 'i': {
        push_global();
        const uint32_t callee = pop();
        return push_instance(callee, pop_to_mark());
      }
      case 'o': {
        const std::vector<uint32_t> items = pop_to_mark();
        if (items.empty()) fail_damaged_pickle("an object has no class");
        return push_instance(items[0], {items.begin() + 1, items.end()});
      }
      case 'b': {
        const uint32_t state = pop();
        if (pickle_.nodes_[top()].kind != Kind::kObject) {
          fail_damaged_pickle("a state has no object");
        }
        item_of(top(), 2) = state;
        return true;
      }
      default:
        return false;
    }
  }

  bool remember(int64_t index) {
    const uint32_t value = top();
    // Picklers count from 0 or 1, so a larger gap could only be a way to claim memory.
    if (index < 0 || index > std::ssize(memo_) + 256) {
      fail_damaged_pickle("a memo index is out of turn");
    }
    if (index >= std::ssize(memo_)) memo_.resize(index + 1, kForgotten);
    memo_[index] = value;
    return true;
  }

  bool recall(int64_t index) {
    if (index < 0 || index >= std::ssize(memo_) || memo_[index] == kForgotten) {
      fail_damaged_pickle("it recalls a value that it never stored");
    }
    return push(memo_[index]);
  }

  bool manage(uint8_t opcode) {
    switch (opcode) {
      case 0x80:
        pickle_.protocol_ = number<uint8_t>();
        return true;  // PROTO
      case 0x95:
        number<uint64_t>();
        return true;  // FRAME
      case '(':
        marks_.push_back(static_cast<uint32_t>(stack_.size()));
        return true;
      case '0':
        if (marks_.empty() || marks_.back() < stack_.size()) return pop_many(1).size() == 1;
        [[fallthrough]];
      case '1':
        pop_to_mark();
        return true;
      case '2':
        return push(top());
      case 'p':
        return remember(decimal_line());
      case 'q':
        return remember(number<uint8_t>());
      case 'r':
        return remember(number<uint32_t>());
      case 0x94:
        return remember(std::ssize(memo_));  // MEMOIZE
      case 'g':
        return recall(decimal_line());
      case 'h':
        return recall(number<uint8_t>());
      case 'j':
        return recall(number<uint32_t>());
      default:
        return false;
    }
  }

  static constexpr uint32_t kForgotten = 0xffffffff;

  Pickle& pickle_;
  Source& source_;
  int64_t start_;
  uint8_t opcode_ = 0;  // the one being run
  size_t lists_and_dicts_ = 0;
  // Deques, as a vector that grows briefly takes three times its size.
  std::deque<uint32_t> stack_;
  std::deque<uint32_t> marks_;  // heights of the stack
  std::deque<uint32_t> memo_;
};

Pickle::Pickle(Source& source) { root_ = Machine(*this, source).run(); }

// Shared nodes can be looked at again and again, so a small pickle could ask for endless work.
void Pickle::charge(size_t steps) const {
  steps_ += steps;
  if (steps_ <= kMostSteps) return;
  fail(ErrorKind::kLimit, "the pickle repeats its values past the limit of {} steps; it is damaged",
       kMostSteps);
}

Kind Value::kind() const { return pickle_->nodes_[id_].kind; }

uint8_t Value::opcode() const { return pickle_->nodes_[id_].opcode; }
size_t Value::module_size() const { return pickle_->nodes_[id_].module_size; }

int64_t Value::integer() const {
  if (!is(Kind::kInteger) && !is(Kind::kBool)) fail_damaged_pickle("an integer is expected");
  return pickle_->nodes_[id_].data;
}

double Value::real() const {
  if (!is(Kind::kFloat)) return static_cast<double>(integer());
  return std::bit_cast<double>(pickle_->nodes_[id_].data);
}

std::string_view Value::text() const {
  const Pickle::Node& node = pickle_->nodes_[id_];
  if (node.kind >= Kind::kTuple) return {};
  pickle_->charge(node.size / 4);
  return node.size == 0 ? "" : std::string_view(pickle_->texts_).substr(node.data, node.size);
}

size_t Value::size() const { return kind() < Kind::kTuple ? 0 : pickle_->nodes_[id_].size; }

Value Value::operator[](size_t index) const {
  pickle_->charge(1);
  return {*pickle_, index < size() ? pickle_->items_[pickle_->nodes_[id_].data + index] : kNone};
}

Value Value::find(std::string_view key) const {
  for (size_t i = 0; is(Kind::kDict) && i < size(); i += 2) {
    if ((*this)[i].is_text() && (*this)[i].text() == key) return (*this)[i + 1];
  }
  return {*pickle_, kNone};
}

Value Value::attribute(std::string_view name) const { return attribute_in(state(), name); }

std::string_view class_name(Value global) {
  return first_bytes(global.text().substr(global.text().rfind('.') + 1), 64);
}

Value attribute_in(Value state, std::string_view name) {
  if (state.is(Kind::kDict)) return state.find(name);
  for (const Value dict : {state[0], state[1]}) {
    if (const Value found = dict.find(name); !found.is(Kind::kNone)) return found;
  }
  return state[state.size()];  // None
}

}  // namespace tensorctl
