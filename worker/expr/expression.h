#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/expr/cel/compile_error.h"
#include "worker/expr/eval/field_watcher.h"
#include "worker/expr/eval/limits.h"
#include "worker/value/value.h"

namespace millrace::expr {

class ArgumentField;
struct Params;

// A compiled CEL expression. It never changes, copies are cheap, and threads may share it.
class Expression {
 public:
  // One per variable, in the order given to `compile`. A variable that the expression does not read may be null.
  using Arguments = std::span<const Value* const>;

  // `variables` may hold dotted names, such as `window.start`. All count as read from a record: their missing fields
  // are null, and arithmetic on them promotes int to double. Throws CompileError.
  static Expression compile(std::string_view source, const std::vector<std::string>& variables,
                            UnknownNames unknown_names = UnknownNames::kRefuse, const Params* params = nullptr);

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

  // Null unless all that it does is read one field of a variable, as `value.amount` does. See eval/field_reader.h.
  [[nodiscard]] const ArgumentField* as_field() const;

  [[nodiscard]] const std::string& source() const;
  [[nodiscard]] bool reads(std::string_view variable) const;
  // The params that it reads, as in `params.limit = 5, params.salt = <secret>`; or empty. With `source`, this is all
  // that decides its results, short of a secret's value.
  [[nodiscard]] const std::string& params_read() const;
  [[nodiscard]] bool reads_secret() const;

 private:
  struct Program;
  explicit Expression(std::shared_ptr<const Program> program) : program_(std::move(program)) {}
  std::shared_ptr<const Program> program_;
};

// `millrace eval`: the result as one line of JSON. `value_json` is bound to `value`; null leaves that name unbound.
// Throws CompileError for bad syntax and ValueError for everything else, unknown names included.
std::string evaluate_to_json(std::string_view source, const std::string* value_json, const Params* params = nullptr);

}  // namespace millrace::expr
