#include "c/c_header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "core/dtype_table.h"
#include "core/path_text.h"
#include "core/scalar.h"
#include "pipeline/checksum.h"
#include "pipeline/ranges.h"

namespace tensorctl {
namespace {

// C99 promises that 63 characters of a name count.
constexpr size_t kLongestCName = 48;

constexpr std::string_view kCPreamble = R"(/* Tensors, row-major, written by tensorctl. */
#ifndef {0}
#define {0}

#include {1}

#ifndef TENSORCTL_ALIGNED
#if defined(__GNUC__)
#define TENSORCTL_ALIGNED __attribute__((aligned(64), unused))
#elif defined(_MSC_VER)
#define TENSORCTL_ALIGNED __declspec(align(64))
#else
#error "Define TENSORCTL_ALIGNED as this compiler aligns an array."
#endif
#endif
)";

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 && c > 0; }

// The lead keeps it apart from keywords and the C library. C++ reserves two underscores in a row.
std::string identifier_for(std::string_view lead, std::string_view name) {
  std::string word = std::string(lead) + "_";
  for (const char c : name) {
    if (word.size() < kLongestCName && (is_alphanumeric(c) || word.back() != '_'))
      word += is_alphanumeric(c) ? c : '_';
  }
  if (word.back() == '_') word.pop_back();
  return word;
}

// Nothing in it can end the comment, join lines or be a trigraph.
std::string comment_text(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool is_plain =
        is_alphanumeric(c) || std::string_view("._-:;,/ []").find(c) != std::string_view::npos;
    safe += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return safe;
}

template <typename Float, typename Bits>
void append_float_literal(std::string& text, const uint8_t* element) {
  constexpr std::string_view kSuffix = sizeof(Float) == 4 ? "f" : "";
  const auto value = load<Float>(element);
  if (std::isfinite(value)) {
    fmt::format_to(std::back_inserter(text), "{:#}{}", value, kSuffix);
    return;
  }
  // Standard C has no way to spell a NaN's bits.
  constexpr Bits kQuiet = Bits{1} << (std::numeric_limits<Float>::digits - 2);
  const auto bits = load<Bits>(element);
  if (std::signbit(value)) text += '-';
  text += std::isinf(value)
              ? fmt::format("__builtin_huge_val{}()", kSuffix)
              : fmt::format("__builtin_nan{}{}(\"{:#x}\")", (bits & kQuiet) != 0 ? "" : "s",
                            kSuffix, bits & (kQuiet - 1));
}

// What the array is made of. A dtype that C lacks is written as its bits.
class CElement {
 public:
  explicit CElement(const DType& dtype) : part_(part_of(dtype)) {
    const bool is_whole = part_.has_values() && !part_.row().is_packed();
    width = is_whole ? part_.row().width() : 1;
    is_float_ = part_.kind() == DTypeKind::kFloat && width >= 4;
    is_integer_ = part_.kind() == DTypeKind::kInteger && is_whole;
  }

  std::string type() const {
    if (is_float_) return width == 4 ? "float" : "double";
    return is_integer_ ? part_.name() + "_t" : fmt::format("uint{}_t", 8 * width);
  }

  void append(std::string& text, const uint8_t* element) const {
    const uint64_t code = load_code(element, width);
    const auto out = std::back_inserter(text);
    if (is_float_) {
      width == 4 ? append_float_literal<float, uint32_t>(text, element)
                 : append_float_literal<double, uint64_t>(text, element);
    } else if (!is_integer_) {
      fmt::format_to(out, "0x{:0{}x}", code, 2 * width);
    } else if (!part_.row().is_signed) {
      fmt::format_to(out, "{}{}", code, width >= 4 ? "u" : "");
    } else if (code == uint64_t{1} << 63) {
      text += "INT64_MIN";  // its magnitude is no literal
    } else {
      fmt::format_to(out, "{}", static_cast<int64_t>(decode_real(part_.row(), code)));
    }
  }

  int64_t width = 1;

 private:
  DType part_;
  bool is_float_ = false;
  bool is_integer_ = false;
};

std::vector<std::string> identifiers_for(const std::vector<Tensor>& tensors) {
  std::unordered_set<std::string> taken;
  std::unordered_map<std::string, int> repeats;
  std::vector<std::string> names;
  for (const Tensor& tensor : tensors) {
    const std::string stem =
        tensor.name == "tensor" ? tensor.name : identifier_for("tensor", tensor.name);
    std::string name = stem;
    while (taken.contains(name) || taken.contains(name + "_shape") ||
           taken.contains(name + "_rank"))
      name = fmt::format("{}_{}", stem, ++repeats[stem] + 1);
    taken.insert({name, name + "_shape", name + "_rank"});
    names.push_back(std::move(name));
  }
  return names;
}

// C has no empty arrays, so those get one 0.
std::string declarations(const Tensor& tensor, const std::string& name, const CElement& element) {
  return fmt::format(
      "\n/* {1}: {2} {3} */\n"
      "enum {{ {0}_rank = {4} }};\n"
      "TENSORCTL_ALIGNED static const int64_t {0}_shape[] = {{{5}}};\n"
      "TENSORCTL_ALIGNED static const {6} {0}[{7}] = {{{8}",
      name, comment_text(tensor.name), comment_text(tensor.dtype.name()), to_string(tensor.shape),
      tensor.shape.size(), fmt::join(tensor.shape.empty() ? Shape{0} : tensor.shape, ", "),
      element.type(), std::max<int64_t>(1, tensor.nbytes() / element.width),
      tensor.nbytes() == 0 ? "0" : "");
}

void write_c_header(const Bundle& bundle, const Writing& writing) {
  const std::vector<std::string> names = identifiers_for(bundle.tensors);
  const std::string all = fmt::format("{}", fmt::join(names, " "));
  const std::string guard =
      fmt::format("{}_{:08X}", identifier_for("TENSORCTL", name_of(std::string(writing.path))),
                  crc_share(bytes_of(all), 0, std::ssize(all)));
  Sink& sink = writing.sink;
  sink.write(fmt::format(kCPreamble, guard, "<stdint.h>"));
  scan(writing.context, bundle.tensors, [&](size_t i) {
    const Tensor& tensor = bundle.tensors[i];
    const CElement element(tensor.dtype);
    const int64_t line = element.width == 1 ? 12 : element.width == 2 ? 16 : 24;  // bytes
    Job job{.payload = window(tensor.payload, {0, tensor.nbytes()}),
            .unit = line,
            .max_block = 64 << 10};
    job.begin = [&, i, element] { sink.write(declarations(bundle.tensors[i], names[i], element)); };
    job.end = [&] { sink.write("\n};\n"); };
    job.process = [&, element, line](const Block& block, Workspace&) -> Commit {
      std::string text;
      for (int64_t at = 0; at < std::ssize(block.bytes); at += element.width) {
        text += at % line == 0 ? "\n  " : " ";
        element.append(text, &block.bytes[at]);
        text += ',';
      }
      return [&sink, text = std::move(text)] { sink.write(text); };
    };
    return job;
  });
  sink.write("\n#endif\n");
}

}  // namespace

const Format kCFormat = {
    .name = "c",
    .extensions = ".h",
    .summary = "arrays in a header for C99 and C++; not read",
    .write = write_c_header,
    .is_text = true,
    .many_tensors = true,
    .is_by_request = true,
};

}  // namespace tensorctl
