#pragma once

#include <cstddef>
#include <string>
#include <vector>

// Compares two lists of JSON lines, for `millrace test`. Nothing here does I/O.
namespace millrace::cli {

struct JsonLine {
  // Throws expr::ValueError unless `json` is JSON.
  JsonLine(std::size_t line_number, std::string json);

  std::size_t number;
  std::string text;
  std::string canonical;  // The same whatever the spacing, the order of fields and the zeros that end a fraction.
};

inline constexpr std::size_t kMaxDifferencesShown = 10;

// Empty if they are the same records in the same order. Otherwise lines that say what is missing, extra or changed.
std::string describe_difference(const std::vector<JsonLine>& expected, const std::vector<JsonLine>& got);

}  // namespace millrace::cli
