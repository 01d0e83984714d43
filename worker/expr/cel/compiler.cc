#include "worker/expr/cel/compiler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>

#include "common/base/text.h"
#include "worker/expr/cel/macros.h"
#include "worker/expr/cel/optionals.h"
#include "worker/expr/cel/parser.h"
#include "worker/expr/functions/function.h"
#include "worker/value/text.h"

namespace millrace::expr {
namespace {

using Type = Syntax::Type;

// What compiling may spend on constants, per byte of source, so that a manifest's size bounds the time and memory that
// checking it takes. Past that, they are worked out for each record.
constexpr std::int64_t kFoldingCostPerByte = 4;

constexpr std::array<std::string_view, 14> kTypeNames{"bool",
                                                      "int",
                                                      "uint",
                                                      "double",
                                                      "decimal",
                                                      "string",
                                                      "bytes",
                                                      "list",
                                                      "map",
                                                      "null_type",
                                                      "type",
                                                      "optional_type",
                                                      "google.protobuf.Timestamp",
                                                      "google.protobuf.Duration"};

// `subject.name(variables..., [condition,] body)`
struct MacroForm {
  std::string_view name;
  Macro macro;
  std::size_t variables;
  bool has_condition = false;
};
constexpr auto kMacroForms = std::to_array<MacroForm>({
    {"all", Macro::kAll, 1},
    {"all", Macro::kAll, 2},
    {"exists", Macro::kExists, 1},
    {"exists", Macro::kExists, 2},
    {"exists_one", Macro::kExistsOne, 1},
    {"exists_one", Macro::kExistsOne, 2},
    {"existsOne", Macro::kExistsOne, 1},
    {"existsOne", Macro::kExistsOne, 2},
    {"filter", Macro::kFilter, 1},
    {"map", Macro::kList, 1},
    {"map", Macro::kList, 1, true},
    {"transformList", Macro::kList, 2},
    {"transformList", Macro::kList, 2, true},
    {"transformMap", Macro::kMap, 2},
    {"transformMap", Macro::kMap, 2, true},
    {"transformMapEntry", Macro::kMapEntries, 2},
    {"transformMapEntry", Macro::kMapEntries, 2, true},
    {"sortBy", Macro::kSortBy, 1},
    {"optMap", Macro::kOptionalMap, 1},
    {"optFlatMap", Macro::kOptionalFlatMap, 1},
});

struct Compiled {
  OperationPtr operation;
  bool from_record = false;
  std::optional<Value> constant;
  Shape shape;
};

// Operands, and what is true of them together.
struct Operands {
  std::vector<OperationPtr> operations;
  std::vector<std::optional<Value>> constants;
  std::vector<Shape> shapes;
  bool from_record = false;

  void add(Compiled operand) {
    operations.push_back(std::move(operand.operation));
    constants.push_back(std::move(operand.constant));
    shapes.push_back(operand.shape);
    from_record = from_record || operand.from_record;
  }
  [[nodiscard]] bool constant() const {
    return std::all_of(constants.begin(), constants.end(), [](const auto& value) { return value.has_value(); });
  }
};

// `a.b.c` for a chain of plain selections from a name; otherwise empty.
std::string dotted_name(const Syntax& syntax) {
  if (syntax.type == Type::kName) return std::string(syntax.name);
  if (syntax.type != Type::kSelect || syntax.optional_access) return "";
  const std::string prefix = dotted_name(syntax.children[0]);
  return prefix.empty() ? "" : prefix + "." + std::string(syntax.name);
}

// Threads share constants, and JSON text changes as it is read.
Value without_json(const Value& json) {
  Value value = json.resolved();
  if (value.is(Kind::kList)) {
    std::vector<Value> items;
    for (const Value& item : value.items()) items.push_back(without_json(item));
    return Value::list(std::move(items));
  }
  if (!value.is(Kind::kMap)) return value;
  std::vector<MapEntry> entries;
  for (const MapEntry& entry : value.entries()) entries.push_back({entry.key, without_json(entry.value)});
  return Value::map(std::move(entries));
}

std::string remedy_from(const SpellingGuess& guess, std::string otherwise) {
  return guess.best().empty() ? std::move(otherwise) : fmt::format("did you mean `{}`?", guess.best());
}

class Compiler {
 public:
  Compiler(std::string_view source, const std::vector<std::string>& variables, UnknownNames unknown_names,
           const Params* params, Secrets secrets)
      : source_(source), variables_(variables), unknown_names_(unknown_names), params_(params), secrets_(secrets) {}

  CompiledTree run() && {
    tree_.root = compile(parse(source_)).operation;
    tree_.params_read = fmt::to_string(fmt::join(params_read_, ", "));
    return std::move(tree_);
  }

 private:
  struct LocalVariable {
    std::string_view name;
    bool from_record;
    Shape shape;
  };

  Compiled compile(const Syntax& syntax) {
    switch (syntax.type) {
      case Type::kLiteral:
        return constant(syntax.literal);
      case Type::kName:
        return name(syntax);
      case Type::kSelect:
        return select(syntax, false);
      case Type::kIndex:
        return index(syntax);
      case Type::kCall:
        return call(syntax);
      case Type::kMethod:
        return method(syntax);
      case Type::kList:
      case Type::kMap:
        return collection(syntax);
      case Type::kOperator:
        break;
    }
    Operands operands = compile_all(syntax.children);
    if (const auto misuse = find_misuse(syntax.name, operands.shapes); misuse && operands.from_record) {
      return refuse(syntax, misuse->problem, misuse->remedy);
    }
    return folded(make_operator(syntax.name, std::move(operands.operations), operands.from_record), operands,
                  shape_of_operator(syntax.name, operands.shapes));
  }

  Operands compile_all(std::span<const Syntax> all) {
    Operands operands;
    for (const Syntax& syntax : all) operands.add(compile(syntax));
    return operands;
  }

  [[noreturn]] void fail(const Syntax& syntax, std::string problem, std::string remedy) const {
    throw CompileError(source_, syntax.offset, std::move(problem), std::move(remedy));
  }

  // A fault that CEL leaves until evaluation, but that validating a manifest should report.
  Compiled refuse(const Syntax& syntax, const std::string& problem, const std::string& remedy) {
    if (unknown_names_ == UnknownNames::kRefuse) fail(syntax, problem, remedy);
    return constant(Value::error(problem + "; " + remedy));
  }

  Compiled constant(const Value& value, Shape shape = {}) {
    const Value shared = tree_.constants.share(value);
    return {.operation = make_constant(shared), .constant = shared, .shape = shape};
  }

  Compiled folded(OperationPtr operation, const Operands& operands, Shape shape) {
    if (!operands.constant()) return {std::move(operation), operands.from_record, {}, shape};
    try {
      Frame frame({}, folding_budget_);
      const Value result = operation->evaluate(frame);
      folding_budget_.spend_on(result);
      return constant(result, shape);
    } catch (const ValueError&) {
      return {.operation = std::move(operation), .shape = shape};
    }
  }

  [[nodiscard]] std::optional<std::size_t> local_slot(std::string_view name) const {
    for (std::size_t slot = locals_.size(); slot-- > 0;) {
      if (locals_[slot].name == name) return slot;
    }
    return std::nullopt;
  }

  // The dotted name, unless it starts with a macro's variable.
  [[nodiscard]] std::string global_name(const Syntax& syntax) const {
    std::string name = dotted_name(syntax);
    return local_slot(std::string_view(name).substr(0, name.find('.'))) ? "" : name;
  }

  std::optional<std::size_t> read_argument(const Syntax& syntax) {
    const auto found = std::find(variables_.begin(), variables_.end(), global_name(syntax));
    if (found == variables_.end()) return std::nullopt;
    tree_.variables_read.push_back(*found);
    return found - variables_.begin();
  }

  [[nodiscard]] bool names_param(const Syntax& syntax) const {
    return params_ != nullptr && syntax.type == Type::kSelect && global_name(syntax.children[0]) == "params";
  }

  Compiled param(const Syntax& syntax) {
    const auto found = params_->by_name.find(syntax.name);
    if (found == params_->by_name.end()) {
      SpellingGuess guess(syntax.name);
      for (const auto& [name, known] : params_->by_name) guess.offer(name);
      return refuse(syntax, fmt::format("there is no param `{}`", syntax.name),
                    remedy_from(guess, "add it to spec.params"));
    }
    const auto& [text, secret] = found->second;
    params_read_.insert(fmt::format("params.{} = {}", syntax.name, secret ? "<secret>" : text.value()));
    if (!secret) {
      Compiled value = constant(without_json(Value::json(*text)));
      value.from_record = true;  // Whether 2 or 2.0 was written must not decide if arithmetic works.
      return value;
    }
    // It is no constant to the compiler, whose messages would quote it.
    tree_.reads_secret = true;
    Value value = Value::string("***");
    if (secrets_ == Secrets::kUse && text) {
      value = spec::valid_utf8_length(*text) == text->size() ? Value::string(*text) : Value::bytes(*text);
    }
    return {make_constant(tree_.constants.share(value))};
  }

  std::optional<Compiled> global(const Syntax& syntax) {
    if (const auto slot = read_argument(syntax)) return Compiled{make_argument(*slot), true};
    const std::string name = global_name(syntax);
    if (names_param(syntax)) return param(syntax);
    if (params_ != nullptr && name == "params") return refuse(syntax, "`params` needs a name", "write params.NAME");
    if (std::find(kTypeNames.begin(), kTypeNames.end(), name) == kTypeNames.end()) return std::nullopt;
    return constant(Value::type(name));
  }

  Compiled name(const Syntax& syntax) {
    if (const auto slot = local_slot(syntax.name)) {
      return {make_local(*slot), locals_[*slot].from_record, {}, locals_[*slot].shape};
    }
    if (auto found = global(syntax)) return std::move(*found);
    SpellingGuess guess(syntax.name);
    for (const std::string& variable : variables_) guess.offer(variable);
    for (const LocalVariable& local : locals_) guess.offer(local.name);
    for (const std::string_view word : {"true", "false", "null"}) guess.offer(word);
    const std::string known =
        variables_.empty() ? "there are none here" : fmt::format("here there are {}", fmt::join(variables_, ", "));
    return refuse(syntax, fmt::format("unknown variable `{}`", syntax.name),
                  remedy_from(guess, known + ", and text needs quotes"));
  }

  // A variable that is itself null is a tombstone or the missing side of a join, and reading into it fails.
  [[nodiscard]] Access access_to(const Syntax& syntax, bool from_record) const {
    const Syntax& operand = syntax.children[0];
    return {.optional = syntax.optional_access,
            .in_record = from_record && operand.type != Type::kMap,
            .through_null = operand.type != Type::kName || local_slot(operand.name),
            .path = dotted_name(operand)};
  }

  Compiled select(const Syntax& syntax, bool only_test) {
    if (only_test && names_param(syntax)) {
      const bool exists = params_->by_name.contains(syntax.name);
      params_read_.insert(fmt::format("has(params.{}) = {}", syntax.name, exists));
      return constant(Value::boolean(exists));
    }
    if (auto found = only_test ? std::nullopt : global(syntax)) return std::move(*found);
    const auto slot = read_argument(syntax.children[0]);
    Operands operands = slot ? Operands{.shapes = {Shape{}}, .from_record = true} : compile_all(syntax.children);
    Access access = access_to(syntax, operands.from_record);
    access.only_test = only_test;
    const Shape shape = only_test ? Shape{} : shape_of_part(operands.shapes[0], syntax.optional_access);
    if (slot) return {make_argument_select(*slot, syntax.name, std::move(access)), true, {}, shape};
    return folded(make_select(std::move(operands.operations[0]), syntax.name, std::move(access)), operands, shape);
  }

  Compiled index(const Syntax& syntax) {
    Operands operands = compile_all(std::span(syntax.children).first(1));
    Access access = access_to(syntax, operands.from_record);
    operands.add(compile(syntax.children[1]));
    if (!operands.constants[1]) access.path.clear();  // Keys that come from data are not worth a warning.
    return folded(make_index(std::move(operands.operations[0]), std::move(operands.operations[1]), std::move(access)),
                  operands, shape_of_part(operands.shapes[0], syntax.optional_access));
  }

  Compiled collection(const Syntax& syntax) {
    const bool is_map = syntax.type == Type::kMap;
    Operands operands = compile_all(syntax.children);
    std::vector<Element> elements;
    std::vector<MapEntry> names;
    Shape item;
    for (std::size_t i = 0; i < syntax.children.size();) {
      Element& element = elements.emplace_back(Element{.optional = syntax.children[i].optional_element});
      const std::optional<Value>& first = operands.constants[i];
      if (is_map && !element.optional && first && first->is(Kind::kString)) names.push_back({.key = *first});
      if (is_map) element.key = std::move(operands.operations[i++]);
      const Shape added = element.optional ? content_of(operands.shapes[i]) : operands.shapes[i];
      item = elements.size() == 1 ? added : one_of(item, added);
      element.value = std::move(operands.operations[i++]);
    }
    if (!is_map) return folded(make_list(std::move(elements)), operands, list_of(item));
    const Shape shape = list_of(one_of(item, {}));  // Its keys are plain.
    const Value keys = Value::map(std::move(names));
    if (keys.entries().size() != elements.size()) return folded(make_map(std::move(elements)), operands, shape);
    return folded(make_object(tree_.constants.share(keys), std::move(elements)), operands, shape);
  }

  Compiled coalesce(const Syntax& syntax) {
    if (syntax.children.size() < 2) {
      return refuse(syntax, "`coalesce` takes two or more arguments", "write coalesce(value.field, default)");
    }
    Operands operands = compile_all(syntax.children);
    Shape shape;
    for (const Shape& operand : operands.shapes) shape.parts = one_of(shape, operand).parts;
    return folded(make_coalesce(std::move(operands.operations)), operands, shape);
  }

  Compiled call(const Syntax& syntax) {
    if (syntax.name == "coalesce") return coalesce(syntax);
    if (syntax.name != "has") return function(syntax, std::string(syntax.name), syntax.children);
    if (syntax.children.size() != 1 || syntax.children[0].type != Type::kSelect) {
      fail(syntax, "`has` takes one field", "write has(value.field), or 'field' in value");
    }
    return select(syntax.children[0], true);
  }

  Compiled method(const Syntax& syntax) {
    const std::span<const Syntax> arguments = std::span(syntax.children).subspan(1);
    const std::string space = dotted_name(syntax.children[0]);
    const std::string full_name = space + "." + std::string(syntax.name);
    if (full_name == "cel.bind") return bind(syntax);
    if (full_name == "math.least" || full_name == "math.greatest") return extreme(syntax, full_name);
    const bool is_variable = local_slot(space) || std::count(variables_.begin(), variables_.end(), space) > 0;
    if (!is_variable && is_function_namespace(space)) return function(syntax, full_name, arguments);
    for (const MacroForm& form : kMacroForms) {
      if (form.name != syntax.name || arguments.size() != form.variables + (form.has_condition ? 2 : 1)) continue;
      return macro(form, syntax.children[0], arguments.first(form.variables), arguments.subspan(form.variables));
    }
    if ((syntax.name == "or" || syntax.name == "orValue") && arguments.size() == 1) {
      Operands operands = compile_all(syntax.children);
      return folded(
          make_fallback(std::move(operands.operations[0]), std::move(operands.operations[1]), syntax.name == "orValue"),
          operands, shape_of_call("." + std::string(syntax.name), operands.shapes));
    }
    return function(syntax, "." + std::string(syntax.name), syntax.children);
  }

  // Several arguments are taken as one list.
  Compiled extreme(const Syntax& syntax, const std::string& name) {
    const std::span<const Syntax> arguments = std::span(syntax.children).subspan(1);
    if (arguments.size() <= 1) return function(syntax, name, arguments);
    const Syntax list{.type = Type::kList, .children = {arguments.begin(), arguments.end()}};
    return function(syntax, name, {&list, 1});
  }

  Compiled function(const Syntax& syntax, const std::string& name, std::span<const Syntax> arguments) {
    std::vector<const Function*> overloads = find_overloads(name, arguments.size());
    if (overloads.empty()) return unknown_function(syntax, name);
    Operands operands = compile_all(arguments);
    if (const std::string problem = check_constants(overloads, operands.constants); !problem.empty()) {
      const std::size_t split = problem.rfind("; ");
      return refuse(syntax, problem.substr(0, split), problem.substr(split + 2));
    }
    if (name == "now") tree_.variables_read.emplace_back("now()");
    const bool may_fold = overloads[0]->may_run_when_compiling;
    OperationPtr operation = make_call(std::move(overloads), std::move(operands.operations), operands.from_record);
    const Shape shape = shape_of_call(name, operands.shapes);
    if (!may_fold) return {std::move(operation), operands.from_record, {}, shape};
    return folded(std::move(operation), operands, shape);
  }

  Compiled unknown_function(const Syntax& syntax, std::string_view name) {
    const std::string_view shown = name.substr(name.starts_with('.') ? 1 : 0);
    std::string usage = usage_of(shown);
    SpellingGuess guess(shown);
    for (const MacroForm& form : kMacroForms) {
      guess.offer(form.name);
      if (form.name != shown || !usage.empty()) continue;
      usage = fmt::format("items.{}({}, expression)", shown, form.variables == 1 ? "x" : "i, x");
    }
    if (shown == "or" || shown == "orValue") usage = fmt::format("optional.{}(other)", shown);
    if (shown == "coalesce") usage = "coalesce(value.field, default)";
    if (!usage.empty()) return refuse(syntax, fmt::format("`{}` is not called like this", shown), "write " + usage);
    guess.offer("coalesce");
    for (const Function* known : all_functions()) guess.offer(known->shown_name());
    return refuse(syntax, fmt::format("unknown function `{}`", shown),
                  remedy_from(guess, "docs/expressions.md lists the functions"));
  }

  Compiled bind(const Syntax& syntax) {
    const std::span<const Syntax> parts = syntax.children;
    if (parts.size() != 4) fail(syntax, "`cel.bind` takes three arguments", "write cel.bind(name, value, expression)");
    return macro({"cel.bind", Macro::kBind, 1}, parts[2], parts.subspan(1, 1), parts.last(1));
  }

  // `expressions` are the condition, if there is one, and the body.
  Compiled macro(const MacroForm& form, const Syntax& subject, std::span<const Syntax> variables,
                 std::span<const Syntax> expressions) {
    Compiled range = compile(subject);
    MacroParts parts{.macro = form.macro,
                     .name = std::string(form.name),
                     .subject = std::move(range.operation),
                     .first_slot = locals_.size(),
                     .two_variables = variables.size() == 2};
    for (const Syntax& variable : variables) {
      if (variable.type != Type::kName || (&variable != variables.data() && variable.name == variables[0].name)) {
        fail(variable, fmt::format("`{}` needs a name for a new variable here", form.name), "write one, such as x");
      }
      const bool is_position = &variable != &variables.back();
      locals_.push_back(
          {variable.name, range.from_record, is_position ? Shape{} : shape_of_variable(form.macro, range.shape)});
    }
    Operands operands = compile_all(expressions);
    locals_.resize(parts.first_slot);
    for (const Syntax& expression : expressions) parts.cost_per_turn += expression.size;
    parts.body = std::move(operands.operations.back());
    if (form.has_condition) parts.condition = std::move(operands.operations.front());
    return {make_macro(std::move(parts)),
            range.from_record || operands.from_record,
            {},
            shape_of_macro(form.macro, range.shape, operands.shapes.back())};
  }

  std::string_view source_;
  const std::vector<std::string>& variables_;
  UnknownNames unknown_names_;
  const Params* params_;
  Secrets secrets_;
  std::set<std::string> params_read_;
  std::vector<LocalVariable> locals_;
  Budget folding_budget_{kFoldingCostPerByte * std::ssize(source_)};
  CompiledTree tree_;
};

}  // namespace

CompiledTree compile_tree(std::string_view source, const std::vector<std::string>& variables,
                          UnknownNames unknown_names, const Params* params, Secrets secrets) {
  return Compiler(source, variables, unknown_names, params, secrets).run();
}

}  // namespace millrace::expr
