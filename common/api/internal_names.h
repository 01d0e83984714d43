#pragma once

#include <algorithm>
#include <array>
#include <string_view>

// Apps that share a prefix, as those of one namespace do by default, have their internal topics under it too. Only its
// name tells whether a topic may be one of those. Kafka Streams uses two of the same endings.
namespace millrace::api {

// The ending that makes `topic` look like an internal topic of some app, or nothing.
inline std::string_view internal_ending(std::string_view topic) {
  static constexpr std::array<std::string_view, 3> kEndings{"-control", "-changelog", "-repartition"};
  const auto* found = std::ranges::find_if(kEndings, [&](std::string_view ending) { return topic.ends_with(ending); });
  return found == kEndings.end() ? std::string_view() : *found;
}

// Whether a pattern leaves `topic` out although it matches: it has such an ending, and the pattern does not spell it
// out.
inline bool passes_over(std::string_view pattern, std::string_view topic) {
  return pattern.find(internal_ending(topic)) == std::string_view::npos;
}

}  // namespace millrace::api
