#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace millrace::expr {

// `what()` reads "column 7: <problem>; <remedy>", with the line too when the expression has several.
class CompileError : public std::runtime_error {
 public:
  CompileError(std::string_view source, std::size_t offset, std::string problem, std::string remedy);
  [[nodiscard]] const std::string& problem() const { return problem_; }  // Starts with the column.
  [[nodiscard]] const std::string& remedy() const { return remedy_; }

 private:
  std::string problem_;
  std::string remedy_;
};

// When an unknown variable or function is an error.
enum class UnknownNames : std::uint8_t { kRefuse, kFailWhenEvaluated };

}  // namespace millrace::expr
