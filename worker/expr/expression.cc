#include "worker/expr/expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "worker/expr/cel/compiler.h"
#include "worker/expr/eval/field_reader.h"
#include "worker/value/json.h"

namespace millrace::expr {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void fail(const std::string& source, std::string_view problem) {
  throw ValueError(fmt::format("in {}: {}", describe(Value::borrowed_string(source)), problem));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_condition(const Expression& condition, const Value& result) {
  fail(condition.source(),
       "the result must be true or false" + (condition.reads_secret() ? "" : ", not " + describe(result)));
}

template <typename Compute>
Value or_error(const Compute& compute) {
  try {
    return compute();
  } catch (const ValueError& error) {
    return Value::error(error.what());
  }
}

}  // namespace

struct Expression::Program {
  std::string source;
  CompiledTree tree;
  // A message may quote a secret, or what was made of it. So it is taken from this, which has stars in its place.
  std::optional<CompiledTree> masked;

  [[nodiscard, gnu::always_inline]] Value run(Arguments arguments) const {
    Budget budget(kMaxEvaluationCost);
    Frame frame(arguments, budget);
    return tree.root->evaluate(frame);
  }

  [[nodiscard, gnu::always_inline]] Value evaluate(Arguments arguments) const {
    Value result = masked ? evaluate_with_secrets(arguments) : run(arguments);
    if (failed(result)) fail(source, result.text());
    return result;
  }

  [[nodiscard, gnu::noinline]] Value evaluate_with_secrets(Arguments arguments) const {
    Value result = or_error([&] { return run(arguments); });
    if (failed(result)) fail(source, problem_without_secrets(arguments));
    return result;
  }

  [[nodiscard]] std::string problem_without_secrets(Arguments arguments) const {
    try {
      Budget budget(kMaxEvaluationCost);
      Frame frame(arguments, budget);
      if (const Value result = masked->root->evaluate(frame); failed(result)) return std::string(result.text());
    } catch (const ValueError& error) {
      return error.what();
    }
    return "it fails on the value of a secret param, so the reason is not shown";
  }
};

Expression Expression::compile(std::string_view source, const std::vector<std::string>& variables,
                               UnknownNames unknown_names, const Params* params) {
  Program program{std::string(source), compile_tree(source, variables, unknown_names, params, Secrets::kUse)};
  if (program.tree.reads_secret)
    program.masked = compile_tree(source, variables, unknown_names, params, Secrets::kMask);
  return Expression(std::make_shared<const Program>(std::move(program)));
}

Value Expression::try_evaluate(Arguments arguments) const { return program_->run(arguments); }

Value Expression::evaluate(Arguments arguments) const { return program_->evaluate(arguments); }

bool Expression::test(Arguments arguments) const {
  const Value result = program_->evaluate(arguments);
  if (!result.is(Kind::kBool)) refuse_condition(*this, result);
  return result.as_bool();
}

const ArgumentField* Expression::as_field() const {
  return dynamic_cast<const ArgumentField*>(program_->tree.root.get());
}

const std::string& Expression::source() const { return program_->source; }

bool Expression::reads(std::string_view variable) const {
  const std::vector<std::string>& read = program_->tree.variables_read;
  return std::find(read.begin(), read.end(), variable) != read.end();
}

const std::string& Expression::params_read() const { return program_->tree.params_read; }

bool Expression::reads_secret() const { return program_->tree.reads_secret; }

std::string evaluate_to_json(std::string_view source, const std::string* value_json, const Params* params) {
  std::vector<std::string> variables;
  if (value_json != nullptr) variables.emplace_back("value");
  const Expression expression = Expression::compile(source, variables, UnknownNames::kFailWhenEvaluated, params);
  const Value value = value_json != nullptr ? Value::borrowed_json(*value_json) : Value();
  value.validate();
  return to_json_line(expression.evaluate({&value}));
}

}  // namespace millrace::expr
