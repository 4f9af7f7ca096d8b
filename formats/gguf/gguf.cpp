#include "gguf/gguf.h"

#include <algorithm>

#include "common/reading.h"
#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/tensor.h"
#include "gguf/byte_order.h"
#include "gguf/header.h"
#include "gguf/writer.h"

namespace tensorctl {
namespace {

bool recognise(std::string_view head) { return head.starts_with(gguf::kMagic); }

std::optional<DType> dtype_with_id(int64_t id) {
  for (const DTypeRow& row : dtype_table()) {
    if (row.ggml_id == id) return dtype_of(row);
  }
  return {};
}

void skip_to_data(Source& source, Range data, int64_t data_start, int64_t alignment) {
  const int64_t offset = data.offset;
  if (offset % alignment != 0) {
    fail(ErrorKind::kBadInput,
         "its offset {} is not a multiple of the alignment, {}; the header is damaged, or its "
         "writer is wrong",
         offset, alignment);
  }
  const int64_t start = checked_add(data_start, offset);
  if (start < source.position()) {
    fail(ErrorKind::kBadInput,
         "its data starts at offset {}, but the data before it ends at {}; tensors may not "
         "overlap, so the header is damaged",
         offset, source.position() - data_start);
  }
  // Here, so that the message counts the tensor's own bytes among those that are missing.
  const int64_t end = checked_add(start, data.size);
  if (const auto size = source.size(); size && end > *size) fail_truncated("the data", end, *size);
  source.skip(start - source.position());
}

Tensor read_tensor(Reading& reading, const gguf::Header& header, const gguf::Entry& entry,
                   int64_t data_start) {
  const std::optional<DType> dtype = dtype_with_id(entry.type);
  Tensor tensor{.name = entry.name,
                .dtype = dtype ? *dtype : opaque_dtype(fmt::format("ggml:{}", entry.type), 8),
                .shape = entry.shape,
                .layout = Layout::row_major(entry.shape.size()),
                .source = reading.origin};
  const int64_t nbytes = checked_nbytes(tensor);
  // An empty tensor shares its offset with the next, or lies past padding that may be missing.
  if (nbytes > 0) {
    skip_to_data(reading.source, {entry.offset, dtype ? nbytes : 1}, data_start, header.alignment);
  }
  if (!dtype) {
    mark_unreadable(tensor, fmt::format("ggml type {} is not known", entry.type));
    return tensor;
  }
  tensor.payload = reading.source.take(nbytes, tensor.name);
  if (header.endian == Endian::kBig) {
    tensor.payload = gguf::to_little_endian(std::move(tensor.payload), *dtype);
  }
  if (!tensor.payload) {
    mark_unreadable(tensor,
                    fmt::format("the byte order within big-endian {} is not known", dtype->name()));
  }
  return tensor;
}

// ggml pads the last tensor as it does the others, but not every writer does.
TrailingData skip_final_padding(Source& source, int64_t alignment) {
  const int64_t padding = round_up(source.position(), alignment) - source.position();
  if (padding == 0) return TrailingData::kNothing;
  const std::optional<int64_t> size = source.size();
  // To look for it in a pipe now would spool all the data before it.
  if (!size) return TrailingData::kAnything;
  source.skip(std::min(padding, *size - source.position()));
  return TrailingData::kNothing;
}

Bundle read(Reading& reading) {
  gguf::Header header = gguf::read_header(reading.source, reading.context);
  reading.endian = header.endian;
  const int64_t data_start = round_up(reading.source.position(), header.alignment);
  // In the order of the data, so that a pipe is read from front to back.
  std::stable_sort(header.entries.begin(), header.entries.end(),
                   [](const gguf::Entry& a, const gguf::Entry& b) { return a.offset < b.offset; });

  Bundle bundle{.metadata = std::move(header.metadata),
                .metadata_types = std::move(header.metadata_types)};
  header.stored.is_padded = !header.entries.empty() || !reading.source.at_end();
  bundle.stored_header = std::make_shared<StoredHeader>(std::move(header.stored));
  bool end_is_known = true;
  for (const gguf::Entry& entry : header.entries) {
    const Tensor& tensor = bundle.tensors.emplace_back(
        validating(entry.name, [&] { return read_tensor(reading, header, entry, data_start); }));
    if (tensor.nbytes() > 0) end_is_known = dtype_with_id(entry.type).has_value();
  }
  reading.trailing =
      end_is_known ? skip_final_padding(reading.source, header.alignment) : TrailingData::kAnything;
  return bundle;
}

bool has_ggml_type(const DType& dtype) { return dtype.row().ggml_id >= 0; }

}  // namespace

const Format kGgufFormat = {
    .name = "gguf",
    .extensions = ".gguf",
    .summary = "llama.cpp's format for models",
    .recognise = recognise,
    .read = read,
    .write = gguf::write_file,
    .holds = has_ggml_type,
    .check = gguf::check_entry,
    .many_tensors = true,
    .keeps_metadata = true,
};

}  // namespace tensorctl
