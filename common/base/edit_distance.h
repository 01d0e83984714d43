#pragma once

#include <cstddef>
#include <string_view>

namespace millrace {

// How many insertions, deletions, replacements and swaps of neighbouring bytes turn one word into the other. Its time
// is the product of their lengths, so callers bound those.
std::size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace millrace
