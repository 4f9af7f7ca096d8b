// Showing and ordering names, which come from files and may hold any bytes.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

// Receives text in order, from one thread at a time.
using TextSink = std::function<void(std::string_view text)>;

// Control characters and invalid UTF-8 become \n, \t, \r or \xNN. Characters that turn text
// around or break the line become \uNNNN. The rest is unchanged.
std::string printable(std::string_view text);

// At most `count` bytes from the start, cut between characters.
std::string_view first_bytes(std::string_view text, std::size_t count);

// The byte order mark with which Windows programs start a UTF-8 file.
inline constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
std::string_view without_utf8_mark(std::string_view text);

// The columns that printable text takes on a terminal: 2 for a wide character, 0 for an accent.
std::size_t display_width(std::string_view text);

// Printable text in at most `width` columns. It loses the middle, since names differ at both ends.
std::string shortened(std::string_view text, std::size_t width);

// As printable, for the start of a tab-separated line. A first character that would make it a
// formula in a spreadsheet is escaped too.
std::string printable_cell(std::string_view text);

// A JSON string, quotes included. JSON cannot hold invalid UTF-8, so such a byte becomes the
// four characters \xNN.
std::string json_string(std::string_view text);

// "44.6 MiB".
std::string human_bytes(std::int64_t bytes);

// "1,204".
std::string with_commas(std::int64_t count);

// "1 tensor", "1,204 tensors".
std::string counted(std::int64_t count, std::string_view noun);

// The choice that `word` is most likely a slip for; empty if none is near.
std::string nearest_word(std::string_view word, const std::vector<std::string>& choices);

// Orders runs of digits by value: "layer2" comes before "layer10".
bool natural_less(std::string_view a, std::string_view b);

}  // namespace tensorctl
