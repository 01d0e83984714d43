#include "worker/expr/expression.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/expr/cel/compiler.h"
#include "worker/value/json.h"
#include "worker/value/text.h"

namespace millrace::expr {
namespace {

std::string place_of(std::string_view source, std::size_t offset) {
  const std::string_view before = source.substr(0, offset);
  const std::size_t column = count_characters(before.substr(before.rfind('\n') + 1)) + 1;
  if (source.find('\n') >= source.size() - 1) return fmt::format("column {}: ", column);
  return fmt::format("line {}, column {}: ", std::count(before.begin(), before.end(), '\n') + 1, column);
}

[[noreturn]] void fail(const std::string& source, std::string_view problem) {
  throw ValueError(fmt::format("in {}: {}", describe(Value::borrowed_string(source)), problem));
}

}  // namespace

CompileError::CompileError(std::string_view source, std::size_t offset, std::string problem, std::string remedy)
    : std::runtime_error(place_of(source, offset) + problem + "; " + remedy),
      problem_(place_of(source, offset) + std::move(problem)),
      remedy_(std::move(remedy)) {}

void Budget::run_out() {
  left_ = 0;
  throw ValueError(fmt::format(
      "the expression costs more than the limit of {} steps; give it less to loop over or build", kMaxEvaluationCost));
}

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

thread_local constinit FieldWatcher* field_watcher = nullptr;

FieldWatcher::FieldWatcher() : outer_(std::exchange(field_watcher, this)) {}
FieldWatcher::~FieldWatcher() { field_watcher = outer_; }

void FieldWatcher::note(const std::string& path, std::string_view name, const Value& object, bool found) {
  const auto [entry, is_new] = uses_.try_emplace(path);
  Use& use = entry->second;
  use.found = use.found || found;
  if (!is_new || found) return;
  SpellingGuess guess(name);
  const Value fields = object.resolved();
  for (const MapEntry& field : fields.entries()) {
    if (field.key.is(Kind::kString)) guess.offer(field.key.text());
  }
  use.similar = guess.best();
}

std::vector<std::string> FieldWatcher::warnings() const {
  std::vector<std::string> lines;
  for (const auto& [path, use] : uses_) {
    if (use.found) continue;
    const std::string remedy = use.similar.empty()
                                   ? "check its spelling"
                                   : "did you mean " + describe(Value::borrowed_string(use.similar)) + "?";
    lines.push_back(fmt::format("no record had the field `{}`, so it was always null; {}", path, remedy));
  }
  return lines;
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
