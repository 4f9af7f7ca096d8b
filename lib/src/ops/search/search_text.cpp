// Indices and values as lines of text, formatted in parallel.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/dtype_table.h"
#include "core/element_text.h"
#include "core/fail.h"
#include "kernels/nonzero.h"
#include "ops/search/bounds.h"
#include "ops/search/marks.h"
#include "ops/values/elements.h"
#include "pipeline/spool.h"
#include "tensorctl/json.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// Bounds the text of one block, should every element give a line.
constexpr int64_t kMostTextInBlock = 8 << 20;
constexpr int64_t kLongestValue = 64;  // complex128 in JSON takes 52 letters
constexpr int64_t kLongestInteger = 20;

void append_integer(std::string& text, int64_t value) {
  const fmt::format_int digits(value);
  text.append(digits.data(), digits.size());
}

JsonObject line_object(const Tensor& tensor) {
  return JsonObject().text("file", tensor.origin().file).text("name", tensor.name);
}

// What starts a tensor's lines: a JSON object up to the value of `key`, or its name, or nothing.
std::string line_head(const Tensor& tensor, const TextStyle& style, std::string_view key) {
  if (style.json) return line_object(tensor).until_value_of(key);
  return style.names ? printable_cell(tensor.name) : "";
}

void append_value(std::string& text, const ElementText& elements, const uint8_t* element,
                  bool json) {
  json ? elements.append_json(text, element) : elements.append(text, element);
}

class IndexLines {
 public:
  IndexLines(const Tensor& tensor, const TextStyle& style)
      : shape_(tensor.shape),
        width_(tensor.dtype.row().width()),
        json_(style.json),
        head_(line_head(tensor, style, "index")) {
    const bool has_index = !shape_.empty();
    head_ += json_ ? "[" : style.names && has_index ? "\t" : "";
    if (json_) after_index_ = "]";
    if (!style.values) return;
    after_index_ += json_ ? JsonObject::next_key("value") : style.names || has_index ? "\t" : "";
    values_.emplace(tensor.dtype, element_count(shape_));
  }

  int64_t longest() const {
    return std::ssize(head_ + to_string(shape_) + tail_of(nullptr)) + (values_ ? kLongestValue : 0);
  }

  std::string_view lines_of(const MarkedBlock& block, Workspace& workspace) const {
    char* const text =
        reinterpret_cast<char*>(workspace.take(block.found * longest() + kLongestInteger).data());
    char* next = text;
    IndexCursor cursor(shape_);
    // A line starts as the one before it does, up to the first entry of the index that changed.
    const char* previous = head_.data();
    std::vector<size_t> starts(shape_.size() + 1, head_.size());
    std::string tail = tail_of(nullptr);
    for_each_mark(block.marks, [&](int64_t i) {
      size_t axis = cursor.move_to(block.first + i);
      if (next == text) axis = 0;
      char* const line = next;
      next = std::copy_n(std::exchange(previous, line), starts[axis], line);
      for (; axis < shape_.size(); ++axis) {
        starts[axis] = next - line;
        next = std::to_chars(next, next + kLongestInteger, cursor.index()[axis]).ptr;
        if (axis + 1 < shape_.size()) *next++ = separator();
      }
      if (values_) tail = tail_of(&block.values[i * width_]);
      for (const char letter : tail) *next++ = letter;
    });
    return {text, static_cast<size_t>(next - text)};
  }

  // A row that no element gave.
  std::string filler(int64_t fill) const {
    std::string text = head_;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (axis > 0) text += separator();
      append_integer(text, fill);
    }
    return text + tail_of(nullptr);
  }

 private:
  char separator() const { return json_ ? ',' : '\t'; }

  std::string tail_of(const uint8_t* element) const {
    std::string text = after_index_;
    if (values_ && element != nullptr) append_value(text, *values_, element, json_);
    if (json_) text += values_ && element == nullptr ? "null}" : "}";
    return text += '\n';
  }

  Shape shape_;
  int64_t width_;
  bool json_;
  std::string head_;
  std::string after_index_;
  std::optional<ElementText> values_;
};

std::string_view first_lines(std::string_view text, int64_t lines) {
  size_t end = 0;
  for (; lines > 0; --lines) end = text.find('\n', end) + 1;
  return text.substr(0, end);
}

void repeat_line(const std::string& line, int64_t times, const TextSink& sink) {
  const int64_t batch = std::min(times, kBlockBytes / std::ssize(line) + 1);
  std::string text;
  for (int64_t i = 0; i < batch; ++i) text += line;
  for (; times > 0; times -= batch) {
    sink(std::string_view(text).substr(0, std::min(times, batch) * line.size()));
  }
}

void write_tuple(const Tensor& tensor, const NonzeroOptions& options, const TextStyle& style,
                 const TextSink& sink, const Context& context) {
  const std::vector<Tensor> vectors = nonzero({&tensor, 1}, options, context);
  scan(context, vectors, [&](size_t axis) {
    Job job{.payload = vectors[axis].payload, .unit = sizeof(int64_t)};
    job.begin = [&, axis] {
      const JsonObject head = line_object(tensor).number("axis", static_cast<int64_t>(axis));
      sink(style.json ? head.until_value_of("index") + "[" : line_head(tensor, style, {}));
    };
    job.process = [&](const Block& block, Workspace&) -> Commit {
      std::string text;
      for (size_t at = 0; at < block.bytes.size(); at += sizeof(int64_t)) {
        if (at + block.starts[0] > 0 || (style.names && !style.json)) {
          text += style.json ? ',' : '\t';
        }
        append_integer(text, load<int64_t>(&block.bytes[at]));
      }
      return [&sink, text = std::move(text)] { sink(text); };
    };
    job.end = [&] { sink(style.json ? "]}\n" : "\n"); };
    return job;
  });
}

}  // namespace

void write_nonzero(std::span<const Tensor> tensors, const NonzeroOptions& options,
                   const TextStyle& style, const TextSink& sink, const Context& context) {
  require_markable(tensors, options);
  if (options.as_tuple) {
    for (const Tensor& tensor : tensors) write_tuple(tensor, options, style, sink, context);
    return;
  }
  scan(context, tensors, [&](size_t i) {
    const Tensor tensor = with_values(tensors[i]);
    const auto lines = std::make_shared<const IndexLines>(tensor, style);
    const auto process = [&sink, lines](const MarkedBlock& block,
                                        Workspace& workspace) -> MarkedCommit {
      if (block.found == 0) return {};
      return [&sink, found = block.found, text = lines->lines_of(block, workspace)](
                 int64_t wanted) { sink(wanted == found ? text : first_lines(text, wanted)); };
    };
    const auto fill = [&, lines, rows = fixed_rows(tensor, options)](int64_t count) {
      if (rows > count) repeat_line(lines->filler(options.fill), *rows - count, sink);
    };
    Job job = marking_job(tensor, options, {.process = process, .end = fill});
    job.max_block = kMostTextInBlock / lines->longest() * tensor.dtype.row().width();
    return job;
  });
}

void write_values(const Tensor& values, const Tensor* counts, const TextStyle& style,
                  const TextSink& sink, const Context& context) {
  Job job{.payload = values_of(values, "text")};
  const int64_t width = values.dtype.row().width();
  const int64_t count = element_count(values.shape);
  Mapping repeats;
  if (counts != nullptr) {
    repeats = addressable(context, values_of(cast(*counts, builtin_dtype("int64")), "text"),
                          Verify::kChecksum);
    if (element_count(counts->shape) != count) {
      throw Error(ErrorKind::kUsage, "there must be as many counts as values", {}, counts->name);
    }
  }
  const ElementText elements(values.dtype, count);
  const std::string head =
      line_head(values, style, "value") + (style.names && !style.json ? "\t" : "");
  const std::string before_count = style.json ? JsonObject::next_key("count") : "\t";
  job.unit = width;
  job.max_block = kMostTextInBlock / (std::ssize(head) + kLongestValue) * width;
  job.process = [&](const Block& block, Workspace&) -> Commit {
    std::string text;
    for (int64_t at = 0; at < std::ssize(block.bytes); at += width) {
      append_value(text += head, elements, &block.bytes[at], style.json);
      if (counts != nullptr) {
        text += before_count;
        append_integer(text, load<int64_t>(&repeats.bytes[(block.starts[0] + at) / width * 8]));
      }
      text += style.json ? "}\n" : "\n";
    }
    return [&sink, text = std::move(text)] { sink(text); };
  };
  scan(context, {&values, 1}, [&](size_t) { return job; });
}

}  // namespace tensorctl
