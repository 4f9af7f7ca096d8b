// Random edits seldom spell 2^63 - 1, which is where arithmetic on sizes goes wrong.
#pragma once

#include <random>
#include <string>

namespace tensorctl::fuzz {

// Puts in such a number, in one of the ways that the formats write numbers.
void put_edge_number(std::string& input, std::minstd_rand& random);

}  // namespace tensorctl::fuzz
