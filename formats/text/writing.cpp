#include "text/writing.h"

#include <algorithm>

#include "core/dtype_table.h"
#include "core/element_text.h"
#include "core/shape.h"
#include "ops/values/elements.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

// Bounds the text of one block.
constexpr int64_t kElementsInBlock = 32 << 10;

// Makes the text of `elements`, the first of which is at the row-major position `first`.
using BlockText = std::function<std::string(Bytes elements, int64_t first)>;

void write_blocks(const Tensor& tensor, const Writing& writing, const BlockText& block_text) {
  const int64_t width = tensor.dtype.row().width();
  const auto process = [&](const Block& block, Workspace&) -> Commit {
    return [&writing, text = block_text(block.bytes, block.starts[0] / width)] {
      writing.sink.write(text);
    };
  };
  scan(writing.context, std::span(&tensor, 1), [&](size_t) {
    return Job{.payload = quick_in_order(values_of(tensor, "writing text")),
               .unit = width,
               .max_block = kElementsInBlock * width,
               .process = process};
  });
}

// Moves `index` on to the next item, and writes the brackets and the comma that come before it.
void append_json_step(std::string& text, Shape& index, const Shape& shape) {
  size_t open = shape.size();
  for (; open > 0 && ++index[open - 1] == shape[open - 1]; --open) index[open - 1] = 0;
  const size_t closed = shape.size() - open;
  text.append(closed, ']');
  if (open == 0) {
    text += '\n';
    return;
  }
  text += ',';
  if (closed > 0) text.append(1, '\n').append(open, ' ').append(closed, '[');
}

// The axes before the first empty one, with [] for each of their items.
void write_empty_arrays(const Shape& whole, Sink& sink) {
  const Shape shape(whole.begin(), std::find(whole.begin(), whole.end(), 0));
  Shape index(shape.size());
  std::string text(shape.size(), '[');
  for (int64_t left = element_count(shape); left > 0; --left) {
    text += "[]";
    append_json_step(text, index, shape);
    if (std::ssize(text) >= kBlockBytes) sink.write(std::exchange(text, {}));
  }
  sink.write(text);
}

}  // namespace

void write_table(const Tensor& tensor, char separator, const Writing& writing) {
  const ElementText format(tensor.dtype, element_count(tensor.shape));
  const size_t width = tensor.dtype.row().width();
  const int64_t columns = tensor.shape.size() == 2 ? std::max<int64_t>(tensor.shape[1], 1) : 1;
  write_blocks(tensor, writing, [&](Bytes elements, int64_t first) {
    std::string text;
    int64_t column = first % columns;
    for (size_t at = 0; at < elements.size(); at += width) {
      format.append(text, &elements[at]);
      if (++column == columns) column = 0;
      text += column == 0 ? '\n' : separator;
    }
    return text;
  });
  // A file of no bytes is taken for a failed download.
  if (element_count(tensor.shape) == 0) writing.sink.write("\n");
}

void write_json_array(const Tensor& tensor, const Writing& writing) {
  const int64_t count = element_count(tensor.shape);
  if (count == 0) return write_empty_arrays(tensor.shape, writing.sink);
  const ElementText format(tensor.dtype, count);
  const size_t width = tensor.dtype.row().width();
  write_blocks(tensor, writing, [&](Bytes elements, int64_t first) {
    std::string text(first == 0 ? tensor.shape.size() : 0, '[');
    Shape index = unravel(first, tensor.shape);
    for (size_t at = 0; at < elements.size(); at += width) {
      format.append_json(text, &elements[at]);
      append_json_step(text, index, tensor.shape);
    }
    return text;
  });
}

}  // namespace tensorctl
