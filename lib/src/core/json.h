// JSON headers. The parser is nlohmann's, but not its tree, which takes ten times the text, loses
// the order of keys and hides repeated ones. Values go in one flat list instead.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/bytes.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

enum class JsonType : uint8_t { kNull, kBool, kInteger, kNumber, kString, kArray, kObject };

class JsonDocument;

// A view into a JsonDocument. Accessors take `what`, which names the value if it has the wrong
// type: "'shape'".
class Json {
 public:
  Json(const JsonDocument& document, uint32_t node) : document_(&document), node_(node) {}

  JsonType type() const;
  std::string_view string(std::string_view what) const;
  // An integer that is not negative.
  int64_t count(std::string_view what) const;
  Shape shape(std::string_view what) const;

  // Of an array's items or an object's members; otherwise 0.
  size_t size() const;

  template <typename Visit>
  void for_each_item(std::string_view what, const Visit& visit) const {
    expect(JsonType::kArray, what);
    for (Json item = at(node_ + 1); item.node_ < end(); item = at(item.end())) visit(item);
  }

  template <typename Visit>
  void for_each_member(std::string_view what, const Visit& visit) const {
    expect(JsonType::kObject, what);
    for (uint32_t key = node_ + 1; key < end(); key = at(key + 1).end()) {
      visit(at(key).text(), at(key + 1));
    }
  }

  // A member of an object. A repeated key is an error.
  std::optional<Json> find(std::string_view key) const;
  Json get(std::string_view key) const;
  // As find(), for files of other programs: nothing too if this is no object, or the member is
  // null.
  std::optional<Json> member(std::string_view key) const;
  // The member if it is a string; otherwise empty.
  std::string_view member_text(std::string_view key) const;

  // For a setting: whether it is anything but null, false or empty.
  bool is_turned_on() const;

  // Compact JSON text.
  std::string dump() const;

 private:
  Json at(uint32_t node) const { return {*document_, node}; }
  uint32_t end() const;  // the node after this one and all within it
  std::string_view text() const;
  void expect(JsonType wanted, std::string_view what) const;

  const JsonDocument* document_;
  uint32_t node_;
};

class JsonDocument {
 public:
  // `text` is within the limit on headers. `what` names it in errors: "the header". `depth`
  // is how many levels will enclose it, which count against the limit on nesting.
  JsonDocument(std::string_view text, std::string_view what, size_t depth = 0);
  Json root() const { return {*this, 0}; }

 private:
  friend class Json;
  class Builder;

  // A scalar's text is at `link` in texts_. For an array or object, `link` is its end().
  struct Node {
    uint32_t link;
    uint32_t size : 29;
    uint32_t type : 3;
  };
  std::vector<Node> nodes_;
  std::string texts_;
};

}  // namespace tensorctl
