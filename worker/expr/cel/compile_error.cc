#include "worker/expr/cel/compile_error.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "worker/value/text.h"

namespace millrace::expr {
namespace {

std::string place_of(std::string_view source, std::size_t offset) {
  const std::string_view before = source.substr(0, offset);
  const std::size_t column = count_characters(before.substr(before.rfind('\n') + 1)) + 1;
  if (source.find('\n') >= source.size() - 1) return fmt::format("column {}: ", column);
  return fmt::format("line {}, column {}: ", std::count(before.begin(), before.end(), '\n') + 1, column);
}

}  // namespace

CompileError::CompileError(std::string_view source, std::size_t offset, std::string problem, std::string remedy)
    : std::runtime_error(place_of(source, offset) + problem + "; " + remedy),
      problem_(place_of(source, offset) + std::move(problem)),
      remedy_(std::move(remedy)) {}

}  // namespace millrace::expr
