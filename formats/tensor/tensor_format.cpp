#include "tensor/tensor_format.h"

#include "common/metadata.h"
#include "common/reading.h"
#include "core/checked.h"
#include "core/limits.h"
#include "core/strings.h"
#include "delta/stored_delta.h"
#include "pipeline/checksum.h"
#include "pipeline/executor.h"
#include "tensor/codec.h"
#include "tensor/entry.h"
#include "tensor/header_line.h"
#include "tensorctl/metadata.h"

namespace tensorctl {
namespace {

constexpr int64_t kVersion = 1;
constexpr std::string_view kEmptyMetadataKey = "empty_metadata";

// Whether the text starts with these tokens, with any white space between them.
bool starts_with_tokens(std::string_view text, std::initializer_list<std::string_view> tokens) {
  for (const std::string_view token : tokens) {
    text = trim(text);
    if (!text.starts_with(token)) return false;
    text.remove_prefix(token.size());
  }
  return true;
}

bool recognise(std::string_view head) {
  return starts_with_tokens(head, {"{", "\"format\"", ":", "\"tensor\""});
}

// In steps of the alignment, so that a pipe is never asked for bytes beyond a padded header.
std::string read_line(Source& source) {
  std::string line;
  while (!line.ends_with('\n')) {
    const std::string_view piece = source.peek(kAlignment);
    if (piece.empty()) {
      fail(ErrorKind::kBadInput,
           "truncated: the input ends at byte {}, within the header line; copy or download it "
           "again, or check the command that made it",
           source.position());
    }
    const size_t length = std::min(piece.find('\n'), piece.size() - 1) + 1;
    line += piece.substr(0, length);
    source.skip(static_cast<int64_t>(length));
    check_header_size(line.size());
  }
  return line;
}

Tensor read_stored_tensor(Json entry, Reading& reading) {
  Tensor tensor = read_entry(entry, std::string(entry.get("name").string("'name'")));
  tensor.source = reading.origin;
  with_error_context(tensor, [&] {
    const int64_t nbytes = tensor.nbytes();
    if (const int64_t claimed = entry.get("nbytes").count("'nbytes'"); claimed != nbytes) {
      fail(ErrorKind::kBadInput,
           "'nbytes' is {}, but {} {} in the layout '{}' takes {}; the header is damaged, or its "
           "writer is wrong",
           claimed, tensor.dtype.name(), to_string(tensor.shape), tensor.layout.tag(), nbytes);
    }
    if (entry.member_text("codec") == kDeltaCodec) return take_delta(tensor, entry, reading);
    if (entry.find("codec")) {
      return take_compressed(tensor, read_codec(entry, nbytes), reading.source);
    }
    const int64_t stored = checked_add(nbytes, kCrcBytes);
    tensor.payload = with_trailing_crc(reading.source.take(stored, tensor.name));
    reading.source.skip(padding_after(stored));
  });
  return tensor;
}

Bundle read_full_form(Json header, size_t line_bytes, Reading& reading) {
  if (const std::string_view name = header.get("format").string("'format'"); name != "tensor") {
    fail(ErrorKind::kBadInput, "this JSON is no tensor header: its format is {}", quote(name));
  }
  if (const int64_t version = header.get("version").count("'version'"); version != kVersion) {
    fail(ErrorKind::kUnsupported,
         "the file has .tensor version {}, but this tensorctl reads version {}; upgrade it",
         version, kVersion);
  }
  if (line_bytes % kAlignment != 0) {
    fail(ErrorKind::kBadInput,
         "the header line has {} bytes, but must be padded with spaces to a multiple of {}; was "
         "the file edited, or copied as text?",
         line_bytes, kAlignment);
  }
  Bundle bundle;
  if (const auto metadata = header.find("metadata")) bundle.metadata = read_metadata(*metadata);
  if (const auto types = header.member("metadata_types");
      types && types->type() == JsonType::kObject) {
    types->for_each_member("", [&](std::string_view key, Json name) {
      const auto type =
          name.type() == JsonType::kString ? parse_metadata_type(name.string("")) : std::nullopt;
      if (type) bundle.metadata_types.emplace(key, *type);
    });
  }
  bundle.declares_empty_metadata = header.find(kEmptyMetadataKey).has_value();
  const Json entries = header.get("tensors");
  check_tensor_count(entries.size());
  entries.for_each_item("'tensors'", [&](Json entry) {
    bundle.tensors.push_back(read_stored_tensor(entry, reading));
  });
  check_delta_header(header, bundle);
  reading.trailing = TrailingData::kMoreParts;
  return bundle;
}

Bundle read(Reading& reading) {
  if (!starts_like_header(reading.source.peek(kHeadBytes))) {
    fail(ErrorKind::kBadInput,
         "a .tensor file starts with a line of JSON, but this does not; name its real format with "
         "`ReadOptions::format`");
  }
  const std::string line = read_line(reading.source);
  const JsonDocument document(line, "the header line");
  if (document.root().find("format")) return read_full_form(document.root(), line.size(), reading);
  Tensor tensor = read_short_form(document.root(), reading.default_name);
  tensor.source = reading.origin;
  tensor.payload = reading.source.take(tensor.nbytes(), tensor.name);
  return {{std::move(tensor)}};
}

// Where it can seek, it leaves room in the header for the largest sizes, and comes back to it.
void write_compressed(Bundle bundle, const Writing& writing) {
  Sink& sink = writing.sink;
  const int level = writing.options.level.value_or(1);
  std::vector<Codec> codecs = choose_codecs(bundle.tensors, writing.context);
  for (Codec& codec : codecs) {
    if (sink.can_seek()) {
      codec.stored = checked_add(codec.nbytes, codec.chunk_count() * codec.lengths_size());
    }
  }
  const int64_t header_offset = sink.position();
  const HeaderExtras extras{.of_entry = [&](size_t i) { return codec_members(codecs[i]); }};
  const std::string header = header_line(bundle, extras);
  sink.write(header);
  int64_t start = 0;
  Framing framing{.wants_crc = true};
  framing.encoder = [&](size_t index) { return chunk_encoder(codecs[index], level); };
  framing.before = [&](size_t) { start = sink.position(); };
  std::vector<int64_t> sizes;
  framing.after = [&](size_t, uint32_t crc) {
    sizes.push_back(sink.position() - start);
    write_trailer(sink, crc);
  };
  Context context = writing.context;
  context.threads = std::min(thread_count(context), most_compressing_threads(level));
  write_payloads(context, bundle.tensors, sink, framing);
  if (!sink.can_seek()) return;
  for (size_t i = 0; i < codecs.size(); ++i) codecs[i].stored = sizes[i];
  sink.write_at(header_offset, bytes_of(header_line(bundle, extras, header.size())));
}

void write(const Bundle& bundle, const Writing& writing) {
  if (writing.options.compress) return write_compressed(bundle, writing);
  writing.sink.write(header_line(bundle));
  const auto trailer = [&](size_t, uint32_t crc) { write_trailer(writing.sink, crc); };
  write_payloads(writing.context, bundle.tensors, writing.sink,
                 {.after = trailer, .wants_crc = true});
}

}  // namespace

std::string header_line(const Bundle& bundle, const HeaderExtras& extras, size_t least_size) {
  JsonObject header;
  header.text("format", "tensor")
      .number("version", kVersion)
      .json("metadata", metadata_json(bundle.metadata, false));
  if (bundle.declares_empty_metadata && bundle.metadata.empty())
    header.boolean(kEmptyMetadataKey, true);
  JsonObject types;
  for (const MetadataEntry& entry : bundle.metadata) {
    const auto declared = bundle.metadata_types.find(entry.key);
    if (entry.is_json && declared != bundle.metadata_types.end())
      types.text(entry.key, to_string(declared->second));
  }
  if (types.str() != "{}") header.json("metadata_types", types.str());
  header.add(extras.of_header);
  const auto entry_json = [&](const Tensor& tensor) {
    JsonObject entry = entry_members(tensor);
    if (tensor.dtype.block() > 1) entry.number("block", tensor.dtype.block());
    entry.number("nbytes", tensor.nbytes());
    if (extras.of_entry) entry.add(extras.of_entry(&tensor - bundle.tensors.data()));
    return entry.str();
  };
  std::string line = header.json("tensors", json_list(bundle.tensors, entry_json)).str();
  line.resize(std::max<size_t>(least_size, round_up(std::ssize(line) + 1, kAlignment)) - 1, ' ');
  check_header_size(line.size() + 1);
  return line + "\n";
}

void write_trailer(Sink& sink, uint32_t crc) {
  std::string bytes;
  append_number(bytes, crc);
  bytes.append(padding_after(sink.position() + kCrcBytes), '\0');
  sink.write(bytes);
}

bool starts_like_header(std::string_view head) {
  head = without_utf8_mark(head);
  return starts_with_tokens(head, {"{", "\""}) && head.find_first_not_of(" \t") == head.find('{');
}

const Format kTensorFormat = {
    .name = "tensor",
    .extensions = ".tensor",
    .summary = "a line of JSON, then checksummed bytes",
    .recognise = recognise,
    .read = read,
    .write = write,
    .max_level = 19,
    .many_tensors = true,
    .keeps_layout = true,
    .keeps_device = true,
    .keeps_metadata = true,
    .names_in_json = true,
    .appendable = true,
};

}  // namespace tensorctl
