// The input of `millrace run` and `millrace test`: records, bare values and kcat's lines; and the tests' comparison.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tests/fuzz/target.h"
#include "worker/cli/commands/json_lines.h"
#include "worker/cli/commands/line_diff.h"

namespace millrace::fuzz {
namespace {

using cli::InputFormat;

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    lines.emplace_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

void read_as_input(const std::vector<std::string>& lines, std::optional<InputFormat> format,
                   const serde::FormatPtr& values) {
  cli::RecordParser parser({{"in", {serde::string_format(), values}}}, format);
  for (const std::string& line : lines) accepts<std::runtime_error, expr::ValueError>([&] { parser.parse(line); });
}

void compare(const std::vector<std::string>& lines) {
  std::vector<cli::JsonLine> all;
  for (const std::string& line : lines) accepts<expr::ValueError>([&] { all.emplace_back(all.size() + 1, line); });
  require(cli::describe_difference(all, all).empty(), "an output does not differ from itself");
  if (all.empty()) return;
  require(!cli::describe_difference(all, {all.rbegin() + 1, all.rend()}).empty(), "a missing line is a difference");
}

}  // namespace
}  // namespace millrace::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fuzz = millrace::fuzz;
  using millrace::cli::InputFormat;
  const std::vector<std::string> lines = fuzz::lines_of(fuzz::text_of(data, size));
  for (const auto& values : {millrace::serde::json_format(), millrace::serde::string_format()}) {
    fuzz::read_as_input(lines, std::nullopt, values);
    fuzz::read_as_input(lines, InputFormat::kValues, values);
    fuzz::read_as_input(lines, InputFormat::kKcat, values);
  }
  fuzz::compare(lines);
  return 0;
}
