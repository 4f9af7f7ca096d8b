// Telling which format an input is in.
#pragma once

#include "format.h"

namespace tensorctl {

// Whether the input is to be read through zstd.
bool is_zstd_wrapped(Source& source, const ReadOptions& options);

// Throws if `head` starts something that is often mistaken for a tensor file.
void refuse_impostor(std::string_view head);

// Whether the file's first bytes name its format.
bool has_magic_number(const std::string& path, bool by_request_too = false);

// Reads nothing but a peek. Throws, saying what the input seems to be, if it is no tensor file.
const Format& detect_format(Source& source, const ReadOptions& options, const Context& context);

// The format of a part that follows another; null if what follows is no part.
const Format* detect_next_part(Source& source);

}  // namespace tensorctl
