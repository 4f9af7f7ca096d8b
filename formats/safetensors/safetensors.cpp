#include "safetensors/safetensors.h"

#include <algorithm>
#include <numeric>

#include "common/metadata.h"
#include "common/names.h"
#include "common/reading.h"
#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/limits.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "tensorctl/json.h"

namespace tensorctl {
namespace {

constexpr std::string_view kMetadataKey = "__metadata__";

// There is no magic number, and small integers look much like a length. So as much of the header as
// can be seen must begin as a JSON object does.
bool recognise(std::string_view head) {
  if (head.size() <= 8 || load<uint32_t>(head.data()) < 2 || load<uint32_t>(&head[4]) != 0) {
    return false;
  }
  const std::string_view json = trim(head.substr(8));
  if (json.empty()) return true;
  const std::string_view inside = trim(json.substr(1));
  return json[0] == '{' && (inside.empty() || inside[0] == '"' || inside[0] == '}');
}

DType dtype_named(std::string_view name) {
  for (const DTypeRow& row : dtype_table()) {
    if (row.safetensors == name && !name.empty()) return dtype_of(row);
  }
  fail(ErrorKind::kBadInput,
       "unknown dtype {}; expected one of safetensors' own, such as F32 or BF16, so the file is "
       "damaged or needs a newer tensorctl",
       quote(name));
}

void check(const Tensor& tensor) {
  if (tensor.name == kMetadataKey) {
    fail(ErrorKind::kUnsupported,
         "safetensors reserves this name; change it with `ModelConversion::renames`, or leave it "
         "out with `ModelSource::exclude`");
  }
  if (element_count(tensor.shape) % 8 * tensor.dtype.bits() % 8 != 0) {
    fail(ErrorKind::kUnsupported,
         "safetensors needs whole bytes, which {} {} is not; use a wider `ModelCast::to`, or "
         ".tensor",
         tensor.dtype.name(), to_string(tensor.shape));
  }
}

Range read_entry(Json entry, Tensor& tensor) {
  tensor.dtype = dtype_named(entry.get("dtype").string("'dtype'"));
  tensor.shape = entry.get("shape").shape("'shape'");
  tensor.layout = Layout::row_major(tensor.shape.size());
  const int64_t nbytes = checked_nbytes(tensor);
  check(tensor);
  const Shape offsets = entry.get("data_offsets").shape("'data_offsets'");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != nbytes) {
    fail(ErrorKind::kBadInput,
         "{} {} takes {} bytes, but its data_offsets are {}; the header is damaged, or its writer "
         "is wrong",
         tensor.dtype.name(), to_string(tensor.shape), nbytes, to_string(offsets));
  }
  return {offsets[0], nbytes};
}

JsonDocument read_header(Source& source) {
  const auto length = load<uint64_t>(source.read(8, "the header's length").data());
  if (length > 0xffffffff) {
    fail(ErrorKind::kBadInput,
         "this does not start as a safetensors file does (it claims a header of {} bytes); name "
         "its real format with `ReadOptions::format`",
         length);
  }
  check_header_size(length);
  return {source.read(static_cast<int64_t>(length), "the header"), "the safetensors header"};
}

Bundle read(Reading& reading) {
  Bundle bundle;
  std::vector<Range> ranges;
  {
    const JsonDocument document = read_header(reading.source);
    const Json header = document.root();
    const size_t count = header.size() - (header.find(kMetadataKey) ? 1 : 0);
    check_tensor_count(count);
    bundle.tensors.reserve(count);
    header.for_each_member("the header", [&](std::string_view key, Json value) {
      if (key == kMetadataKey) {
        bundle.metadata = read_metadata(value);
        bundle.declares_empty_metadata =
            value.type() == JsonType::kObject && bundle.metadata.empty();
        return;
      }

      Tensor& tensor =
          bundle.tensors.emplace_back(Tensor{.name = std::string(key), .source = reading.origin});
      ranges.push_back(validating(tensor.name, [&] { return read_entry(value, tensor); }));
    });
  }  // the header's memory is free again
  check_unique_names(bundle.tensors);

  // By end as well as by start, because empty tensors share their start with the next.
  const auto before = [](Range a, Range b) {
    return std::pair(a.offset, a.size) < std::pair(b.offset, b.size);
  };
  std::vector<size_t> order(ranges.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return before(ranges[a], ranges[b]); });
  int64_t next = 0;
  for (const size_t i : order) {
    Tensor& tensor = bundle.tensors[i];
    if (ranges[i].offset != next) {
      throw Error(ErrorKind::kBadInput,
                  fmt::format("its data starts at offset {}, but the data before it ends at {}; "
                              "safetensors allows no gap or overlap, so the header is damaged",
                              ranges[i].offset, next),
                  {}, tensor.name);
    }
    tensor.payload = reading.source.take(ranges[i].size, tensor.name);
    next = ranges[i].end();
  }
  if (!std::is_sorted(order.begin(), order.end())) {
    std::vector<Tensor> sorted;
    sorted.reserve(order.size());
    for (const size_t i : order) sorted.push_back(std::move(bundle.tensors[i]));
    bundle.tensors = std::move(sorted);
  }
  return bundle;
}

bool leaves_all_aligned(const std::vector<Tensor>& tensors) {
  int64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    if (offset % tensor.dtype.row().width() != 0) return false;
    offset = checked_add(offset, tensor.payload->size());
  }
  return true;
}

// Compact, with the fields in the reference writer's order, so that its files come back unchanged.
// It comes in pieces, as one string that grew to 100 MB would briefly take three times that.
std::vector<std::string> header_pieces(const std::vector<Tensor>& tensors, const Bundle& bundle) {
  constexpr size_t kPieceBytes = 64 << 10;
  std::vector<std::string> pieces = {"{"};
  auto add = [&, separator = ""](std::string_view key, const std::string& json) mutable {
    const std::string member = std::exchange(separator, ",") + stored_json_string(key) + ":" + json;
    if (pieces.back().size() + member.size() > kPieceBytes)
      pieces.emplace_back().reserve(kPieceBytes);
    pieces.back() += member;
  };
  if (!bundle.metadata.empty() || bundle.declares_empty_metadata)
    add(kMetadataKey, metadata_json(bundle.metadata, true));
  int64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    const int64_t end = checked_add(offset, tensor.payload->size());
    add(tensor.name, JsonObject()
                         .text("dtype", tensor.dtype.row().safetensors)
                         .json("shape", to_string(tensor.shape))
                         .json("data_offsets", to_string(Shape{offset, end}))
                         .str());
    offset = end;
  }
  pieces.back() += '}';
  return pieces;
}

void write_header(std::vector<std::string> pieces, Sink& sink) {
  int64_t length = 0;
  for (const std::string& piece : pieces) length += std::ssize(piece);
  const int64_t padded = round_up(length, 8);
  check_header_size(padded);
  pieces.back().append(padded - length, ' ');
  std::string start;
  append_number<uint64_t>(start, padded);
  pieces.front().insert(0, start);
  for (const std::string& piece : pieces) sink.write(piece);
}

void write(const Bundle& bundle, const Writing& writing) {
  std::vector<Tensor> wide_first;
  if (!leaves_all_aligned(bundle.tensors)) {
    wide_first = bundle.tensors;
    std::stable_sort(wide_first.begin(), wide_first.end(), [](const Tensor& a, const Tensor& b) {
      return a.dtype.row().width() > b.dtype.row().width();
    });
  }
  const std::vector<Tensor>& tensors = wide_first.empty() ? bundle.tensors : wide_first;
  write_header(header_pieces(tensors, bundle), writing.sink);
  write_payloads(writing.context, tensors, writing.sink);
}

bool holds(const DType& dtype) { return !dtype.row().safetensors.empty(); }

}  // namespace

const Format kSafetensorsFormat = {
    .name = "safetensors",
    .extensions = ".safetensors",
    .summary = "Hugging Face's format for weights",
    .recognise = recognise,
    .read = read,
    .write = write,
    .holds = holds,
    .check = check,
    .many_tensors = true,
    .keeps_metadata = true,
    .names_in_json = true,
};

}  // namespace tensorctl
