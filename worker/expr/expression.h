#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "worker/value/value.h"

namespace millrace::expr {

inline constexpr std::size_t kMaxExpressionBytes = 100'000;
inline constexpr int kMaxExpressionDepth = 250;
// Of one evaluation. A turn of a loop costs about one unit, and so does each element or 16 bytes that is built.
inline constexpr std::int64_t kMaxEvaluationCost = 10'000'000;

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

// A compiled CEL expression. It never changes, copies are cheap, and threads may share it.
class Expression {
 public:
  // One per variable, in the order given to `compile`. A variable that the expression does not read may be null.
  using Arguments = std::span<const Value* const>;

  // `variables` may hold dotted names, such as `window.start`. All count as read from a record: their missing fields
  // are null, and arithmetic on them promotes int to double. Throws CompileError.
  static Expression compile(std::string_view source, const std::vector<std::string>& variables,
                            UnknownNames unknown_names = UnknownNames::kRefuse);

  // Throws ValueError, whose message quotes the expression. The result may borrow from the arguments' buffers and from
  // this expression. It is kJson only for an object, an array, or an integer too large for 64 bits.
  [[nodiscard]] Value evaluate(Arguments arguments) const;
  [[nodiscard]] Value evaluate(std::initializer_list<const Value*> arguments) const {
    return evaluate(Arguments(arguments.begin(), arguments.size()));
  }
  // For a condition: also throws unless the result is a bool.
  [[nodiscard]] bool test(Arguments arguments) const;
  // Gives a kError value in place of throwing, so that CEL's own errors can be told from damaged JSON and a broken
  // limit, which still throw.
  [[nodiscard]] Value try_evaluate(Arguments arguments) const;

  [[nodiscard]] const std::string& source() const;
  [[nodiscard]] bool reads(std::string_view variable) const;

 private:
  struct Program;
  explicit Expression(std::shared_ptr<const Program> program) : program_(std::move(program)) {}
  std::shared_ptr<const Program> program_;
};

// While one lives, it notes which records' fields the expressions on its thread looked for and which they found.
class FieldWatcher {
 public:
  FieldWatcher();
  ~FieldWatcher();
  FieldWatcher(const FieldWatcher&) = delete;
  FieldWatcher& operator=(const FieldWatcher&) = delete;

  // One line for each field that was read but that no record had, with a likely spelling where there is one.
  [[nodiscard]] std::vector<std::string> warnings() const;

  // For the evaluator. `path` reads like `value.amount`, and `object` is where `name` was looked for.
  void note(const std::string& path, std::string_view name, const Value& object, bool found);

 private:
  struct Use {
    bool found = false;
    std::string similar;
  };
  std::map<std::string, Use> uses_;
  FieldWatcher* outer_;
};

// `millrace eval`: the result as one line of JSON. `value_json` is bound to `value`; null leaves that name unbound.
// Throws CompileError for bad syntax and ValueError for everything else, unknown names included.
std::string evaluate_to_json(std::string_view source, const std::string* value_json);

}  // namespace millrace::expr
