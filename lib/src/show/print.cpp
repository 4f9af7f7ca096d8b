// Elements become words in parallel, and are laid out in order.
#include "core/dtype_table.h"
#include "core/element_text.h"
#include "core/fail.h"
#include "ops/values/elements.h"
#include "pipeline/scan.h"
#include "show/brackets.h"
#include "show/subject.h"

namespace tensorctl {
namespace {

// Bounds the words of one block at a few megabytes.
constexpr int64_t kMostWordsInBlock = 1 << 16;

// Where a column of such texts is aligned: at the decimal point, or between a complex value's
// parts.
size_t point_of(std::string_view text, DTypeKind kind) {
  if (kind == DTypeKind::kFloat && (text.back() == 'n' || text.back() == 'f')) return kNoPoint;
  for (size_t i = 1; i < text.size(); ++i) {
    const char c = text[i];
    if (kind == DTypeKind::kFloat && (c == '.' || c == 'e')) return i;
    if (kind == DTypeKind::kComplex && (c == '+' || c == '-') && text[i - 1] != 'e') return i;
  }
  return text.size();
}

class Words {
 public:
  Words(const DType& dtype, int64_t count, bool json)
      : elements_(dtype, count, json ? Digits::kExact : Digits::kFewest),
        kind_(dtype.kind()),
        json_(json) {}

  void append(std::string& words, const uint8_t* element) const {
    words.append(kWordHead, '\0');
    const size_t start = words.size();
    if (json_) {
      elements_.append_json(words, element);
    } else if (kind_ == DTypeKind::kBool) {
      words += *element != 0 ? "True" : "False";
    } else {
      elements_.append(words, element);
    }
    const size_t point = point_of(std::string_view(words).substr(start), kind_);
    words[start - 2] = static_cast<char>(words.size() - start);
    words[start - 1] = static_cast<char>(point);
  }

 private:
  ElementText elements_;
  DTypeKind kind_;
  bool json_;
};

}  // namespace

void print_values(const Tensor& tensor, const PrintOptions& options, const TextSink& sink,
                  const Context& context) {
  const Tensor subject = subject_of(tensor, options.slice, "print");
  const Edges edges(subject.shape, options.json ? std::nullopt : options.elision);
  const PayloadPtr picked =
      with_error_context(tensor, [&] { return pick_edges(tensor, options.slice, edges, context); });
  const bool shows_all_it_reads = picked || edges.is_everything();
  const int64_t width = subject.dtype.row().width();
  const Words words(subject.dtype, edges.count(), options.json);
  Brackets brackets(edges, options, sink,
                    options.json ? json_head(tensor, subject.shape).until_value_of("values") : "");

  Job job{.payload = picked ? picked : values_of(subject, "print"), .unit = width};
  if (edges.count() > kMostWordsInBlock) job.max_block = kMostWordsInBlock * width;
  job.process = [&](const Block& block, Workspace&) -> Commit {
    const int64_t first = block.starts[0] / width;
    const int64_t count = std::ssize(block.bytes) / width;
    std::string text;
    if (shows_all_it_reads) {
      for (int64_t i = 0; i < count; ++i) words.append(text, &block.bytes[i * width]);
    } else {
      const int64_t end = edges.count_before(first + count);
      for (int64_t number = edges.count_before(first); number < end; ++number) {
        words.append(text, &block.bytes[(edges.position_of(number) - first) * width]);
      }
    }
    return [&brackets, text = std::move(text)] { brackets.add(text); };
  };
  // The array is closed only once its checksum has passed.
  job.end = [&] { brackets.finish(); };
  scan(context, {&subject, 1}, [&](size_t) { return job; });
}

}  // namespace tensorctl
