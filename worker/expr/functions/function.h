#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/expr/eval/operation.h"

// CEL's library. Each file lists its overloads in one table.
namespace millrace::expr {

// The arguments of one call. A method's receiver is the first.
struct Call {
  std::span<const Value> arguments;
  Budget& budget;

  const Value& operator[](std::size_t index) const { return arguments[index]; }
  [[nodiscard]] bool has(std::size_t index) const { return index < arguments.size(); }
  [[nodiscard]] std::string_view text(std::size_t index) const { return arguments[index].text(); }
  [[nodiscard]] std::int64_t integer(std::size_t index) const { return arguments[index].as_int(); }
};

struct Function {
  std::string_view name;  // A method's starts with a dot.
  // One letter each: s string, y bytes, b bool, i int, u uint, d double, n any number, l list, m map, t timestamp,
  // p duration, o optional, * anything (and JSON text is left unresolved). Those after a `|` may be left out.
  std::string_view parameters;
  // The caller charges for the size of the arguments and the result. A body whose work or result can be much larger
  // than its arguments pays for that first.
  Value (*body)(const Call& call);
  bool constant_time = false;
  // For a string argument that is often a literal, such as a pattern: gives an error, "<problem>; <remedy>", if it is
  // bad.
  Value (*check)(std::string_view text) = nullptr;
  std::size_t checked_argument = 0;
  bool may_run_when_compiling = true;  // Where all its arguments are constant.

  [[nodiscard]] std::string_view shown_name() const { return name.substr(name.starts_with('.') ? 1 : 0); }
};

std::span<const Function> conversion_functions();
std::span<const Function> string_functions();
std::span<const Function> regex_functions();
std::span<const Function> math_functions();
std::span<const Function> list_functions();
std::span<const Function> time_functions();
std::span<const Function> json_functions();
std::span<const Function> map_functions();
std::span<const Function> hash_functions();

const std::vector<const Function*>& all_functions();
std::vector<const Function*> find_overloads(std::string_view name, std::size_t argument_count);
// Whether some function is called `<name>.<something>`.
bool is_function_namespace(std::string_view name);
// Such as "string.split(string) or string.split(string, int)". Empty for an unknown name.
std::string usage_of(std::string_view shown_name);
// The message of the first `check` that fails, or nothing.
std::string check_constants(std::span<const Function* const> overloads,
                            std::span<const std::optional<Value>> arguments);
// `promotes` lets an int stand for a double.
OperationPtr make_call(std::vector<const Function*> overloads, std::vector<OperationPtr> arguments, bool promotes);

// What macros and other tables share.
Value sorted_by(std::span<const Value> items, const Value& keys, Budget& budget);
Value extreme_of(std::string_view function, const Value& list, int direction);
Value format_string(const Call& call);

}  // namespace millrace::expr
