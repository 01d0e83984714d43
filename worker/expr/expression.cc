#include "worker/expr/expression.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/expr/cel/compiler.h"
#include "worker/value/json.h"

namespace millrace::expr {
namespace {

[[noreturn]] void fail(const std::string& source, std::string_view problem) {
  throw ValueError(fmt::format("in {}: {}", describe(Value::borrowed_string(source)), problem));
}

}  // namespace

struct Expression::Program {
  std::string source;
  CompiledTree tree;
};

Expression Expression::compile(std::string_view source, const std::vector<std::string>& variables,
                               UnknownNames unknown_names) {
  return Expression(
      std::make_shared<const Program>(Program{std::string(source), compile_tree(source, variables, unknown_names)}));
}

Value Expression::try_evaluate(Arguments arguments) const {
  Budget budget(kMaxEvaluationCost);
  Frame frame(arguments, budget);
  return program_->tree.root->evaluate(frame);
}

Value Expression::evaluate(Arguments arguments) const {
  Value result = try_evaluate(arguments);
  if (failed(result)) fail(source(), result.text());
  return result;
}

bool Expression::test(Arguments arguments) const {
  const Value result = evaluate(arguments);
  if (!result.is(Kind::kBool)) fail(source(), "the result must be true or false, not " + describe(result));
  return result.as_bool();
}

const std::string& Expression::source() const { return program_->source; }

bool Expression::reads(std::string_view variable) const {
  const std::vector<std::string>& read = program_->tree.variables_read;
  return std::find(read.begin(), read.end(), variable) != read.end();
}

std::string evaluate_to_json(std::string_view source, const std::string* value_json) {
  std::vector<std::string> variables;
  if (value_json != nullptr) variables.emplace_back("value");
  const Expression expression = Expression::compile(source, variables, UnknownNames::kFailWhenEvaluated);
  const Value value = value_json != nullptr ? Value::borrowed_json(*value_json) : Value();
  value.validate();
  return to_json_line(expression.evaluate({&value}));
}

}  // namespace millrace::expr
