#include "core/json.h"

#include <array>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"
#include "tensorctl/json.h"

namespace tensorctl {

// The names of its functions are those that nlohmann's SAX parser calls.
class JsonDocument::Builder {
 public:
  Builder(JsonDocument& document, std::string_view what, size_t depth)
      : document_(document), what_(what), depth_(depth) {}

  bool null() { return scalar(JsonType::kNull, "null"); }
  bool boolean(bool value) { return scalar(JsonType::kBool, value ? "true" : "false"); }
  bool number_integer(int64_t value) { return scalar(JsonType::kInteger, std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return scalar(JsonType::kInteger, std::to_string(value)); }
  bool number_float(double, const std::string& text) { return scalar(JsonType::kNumber, text); }
  bool string(const std::string& text) { return scalar(JsonType::kString, text); }
  bool key(const std::string& text) { return string(text); }
  static bool binary(const nlohmann::json::binary_t&) { return false; }
  bool start_object(size_t) { return open(JsonType::kObject); }
  bool start_array(size_t) { return open(JsonType::kArray); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  [[noreturn]] bool parse_error(size_t position, const std::string& token, const std::exception&) {
    const size_t start =
        first_bytes(token, token.size() - std::min<size_t>(token.size(), 24)).size();
    fail(ErrorKind::kBadInput, "{} is not valid JSON at byte {}, near {}; the file is damaged",
         what_, position, quote(token.substr(start)));
  }

 private:
  void add(JsonType type, size_t link, size_t size) {
    document_.nodes_.push_back({static_cast<uint32_t>(link),
                                static_cast<uint32_t>(size) & 0x1fffffff,
                                static_cast<uint32_t>(type) & 7});
  }

  bool scalar(JsonType type, std::string_view text) {
    add(type, document_.texts_.size(), text.size());
    document_.texts_ += text;
    return true;
  }

  bool open(JsonType type) {
    if (depth_ + open_.size() >= kMaxNesting) {
      fail(ErrorKind::kLimit, "{} nests deeper than the limit of {} levels", what_, kMaxNesting);
    }
    open_.push_back(document_.nodes_.size());
    add(type, 0, 0);
    return true;
  }

  bool close() {
    document_.nodes_[open_.back()].link = static_cast<uint32_t>(document_.nodes_.size());
    open_.pop_back();
    return true;
  }

  JsonDocument& document_;
  std::string_view what_;
  size_t depth_;
  std::vector<size_t> open_;
};

JsonDocument::JsonDocument(std::string_view text, std::string_view what, size_t depth) {
  // The parser would take a NUL for the end of the text.
  if (const size_t nul = text.find('\0'); nul != text.npos) {
    fail(ErrorKind::kBadInput, "{} is not valid JSON: byte {} is NUL; the file is damaged", what,
         nul + 1);
  }
  texts_.reserve(text.size());  // growing would briefly take three times as much
  Builder builder(*this, what, depth);
  nlohmann::json::sax_parse(text.begin(), text.end(), &builder);
}

JsonType Json::type() const { return static_cast<JsonType>(document_->nodes_[node_].type); }

uint32_t Json::end() const {
  return type() >= JsonType::kArray ? document_->nodes_[node_].link : node_ + 1;
}

size_t Json::size() const {
  size_t nodes = 0;
  for (uint32_t node = node_ + 1; node < end(); node = at(node).end()) ++nodes;
  return type() == JsonType::kObject ? nodes / 2 : nodes;
}

std::string_view Json::text() const {
  const JsonDocument::Node node = document_->nodes_[node_];
  return std::string_view(document_->texts_).substr(node.link, node.size);
}

void Json::expect(JsonType wanted, std::string_view what) const {
  constexpr std::array<std::string_view, 7> kNames = {
      "null", "true or false", "an integer", "a number", "a string", "a list", "an object"};
  if (type() == wanted) return;
  const bool shown = type() < JsonType::kString;
  fail(ErrorKind::kBadInput, "{} must be {}, but is {}", what,
       kNames.at(static_cast<size_t>(wanted)),
       shown ? text().substr(0, 40) : kNames.at(static_cast<size_t>(type())));
}

std::string_view Json::string(std::string_view what) const {
  expect(JsonType::kString, what);
  return text();
}

int64_t Json::count(std::string_view what) const {
  expect(JsonType::kInteger, what);
  const int64_t value = parse_integer(text()).value_or(-1);
  if (value < 0) {
    fail(ErrorKind::kBadInput, "{} must be from 0 to 2^63 - 1, but is {}", what, text());
  }
  return value;
}

Shape Json::shape(std::string_view what) const {
  Shape shape;
  for_each_item(what, [&](Json extent) {
    if (shape.size() == kMaxRank) {
      fail(ErrorKind::kLimit, "{} has more axes than the limit of {}", what, kMaxRank);
    }
    shape.push_back(extent.count(what));
  });
  return shape;
}

std::optional<Json> Json::find(std::string_view key) const {
  std::optional<Json> found;
  for_each_member("the entry", [&](std::string_view name, Json value) {
    if (name != key) return;
    if (found) fail(ErrorKind::kBadInput, "the key {} comes twice", quote(key));
    found = value;
  });
  return found;
}

Json Json::get(std::string_view key) const {
  const std::optional<Json> found = find(key);
  if (!found) fail(ErrorKind::kBadInput, "the key {} is missing", quote(key));
  return *found;
}

std::optional<Json> Json::member(std::string_view key) const {
  const std::optional<Json> found = type() == JsonType::kObject ? find(key) : std::nullopt;
  return found && found->type() != JsonType::kNull ? found : std::nullopt;
}

std::string_view Json::member_text(std::string_view key) const {
  const std::optional<Json> found = member(key);
  return found && found->type() == JsonType::kString ? found->text() : "";
}

bool Json::is_turned_on() const {
  if (type() == JsonType::kArray || type() == JsonType::kObject) return size() > 0;
  if (type() == JsonType::kString) return !text().empty();
  return type() != JsonType::kNull && text() != "false";
}

std::string Json::dump() const {
  if (type() == JsonType::kString) return json_string(text());
  if (type() < JsonType::kString) return std::string(text());
  if (type() == JsonType::kArray) {
    std::vector<Json> items;
    for_each_item("", [&](Json item) { items.push_back(item); });
    return json_list(items, [](Json item) { return item.dump(); });
  }
  JsonObject object;
  for_each_member("", [&](std::string_view key, Json value) { object.json(key, value.dump()); });
  return object.str();
}

}  // namespace tensorctl
