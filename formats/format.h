// What a file format provides. Each has a folder, and a line in registry.cpp.
#pragma once

#include <span>
#include <string_view>

#include "pipeline/writing.h"
#include "store/source.h"
#include "tensorctl/files.h"

namespace tensorctl {

// What may follow a part in its input.
enum class TrailingData { kNothing, kMoreParts, kAnything };

struct Format;

// The reading of one part.
struct Reading {
  Source& source;
  const ReadOptions& options;
  const Context& context;
  std::shared_ptr<const Origin> origin;
  std::string default_name;  // for formats that have no names

  // The rest are for the reader to set.
  const Format* format = nullptr;  // if the input proves to be in another one
  TrailingData trailing = TrailingData::kNothing;
  bool used_flags = false;  // it has obeyed or checked the options that describe an array
  std::optional<Endian> endian = Endian::kLittle;  // empty where byte order means nothing
};

struct Writing {
  Sink& sink;
  const WriteOptions& options;
  const Context& context;
  std::string_view path;  // may be empty
};

struct Format {
  std::string_view name;
  std::string_view extensions;  // separated by spaces, with their dots
  std::string_view summary;

  // Whether an input that starts with `head` (kHeadBytes, or all there is) surely is in this
  // format. May be null.
  bool (*recognise)(std::string_view head) = nullptr;
  // Validates all that the header claims, and reads no data. Null if it is only written.
  Bundle (*read)(Reading& reading) = nullptr;

  // Null for a format that is only read. The tensors have passed the limits and the two below.
  void (*write)(const Bundle& bundle, const Writing& writing) = nullptr;
  bool (*holds)(const DType& dtype) = nullptr;  // null: any dtype

  // Throws for what else it cannot hold. May be null.
  void (*check)(const Tensor& tensor) = nullptr;

  int max_level = 0;     // of compression; 0 if it has none
  bool is_text = false;  // may go to a terminal, and is passed over in folders
  bool many_tensors = false;
  bool keeps_layout = false;
  bool keeps_device = false;
  bool keeps_metadata = false;
  bool names_in_json = false;
  bool appendable = false;  // a later part can be written after an earlier one
  // Such files often lie beside a model, so a folder's walk takes them only if it is asked to, or
  // finds nothing else.
  bool is_by_request = false;
};

inline constexpr size_t kHeadBytes = 64;

// In the order in which they are tried on an input.
std::span<const Format* const> all_formats();

// Throws, with the choices, for an unknown name.
const Format& format_named(std::string_view name);

// Null if the extension does not tell.
const Format* format_for_path(std::string_view path);

}  // namespace tensorctl
