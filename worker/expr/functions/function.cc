#include "worker/expr/functions/function.h"

#include <algorithm>
#include <array>

#include "worker/value/json_document.h"

namespace millrace::expr {
namespace {

constexpr std::size_t kMostArguments = 4;

struct ParameterType {
  char letter;
  Kind kind;
  std::string_view name;
};
constexpr auto kParameterTypes = std::to_array<ParameterType>({
    {'s', Kind::kString, "string"},
    {'i', Kind::kInt, "int"},
    {'l', Kind::kList, "list"},
    {'d', Kind::kDouble, "double"},
    {'t', Kind::kTimestamp, "timestamp"},
    {'o', Kind::kOptional, "optional"},
    {'m', Kind::kMap, "map"},
    {'u', Kind::kUint, "uint"},
    {'y', Kind::kBytes, "bytes"},
    {'b', Kind::kBool, "bool"},
    {'p', Kind::kDuration, "duration"},
    {'n', Kind::kNull, "number"},
    {'*', Kind::kNull, "any"},
});

const ParameterType& type_of(char letter) {
  return *std::find_if(kParameterTypes.begin(), kParameterTypes.end(),
                       [&](const ParameterType& type) { return type.letter == letter; });
}

char letter_at(const Function& function, std::size_t index) {
  return function.parameters[index < function.parameters.find('|') ? index : index + 1];
}

class CallOperation final : public Operation {
 public:
  CallOperation(std::vector<const Function*> overloads, std::vector<OperationPtr> arguments, bool promotes)
      : arguments_(std::move(arguments)) {
    for (const Function* function : overloads) {
      Overload& overload = overloads_.emplace_back(Overload{function});
      for (std::size_t i = 0; i < arguments_.size(); ++i)
        overload.kinds[i] = kinds_for(letter_at(*function, i), promotes);
    }
  }

  Value evaluate(Frame& frame) const override {
    std::array<Value, kMostArguments> storage;
    const std::span<Value> values(storage.data(), arguments_.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = arguments_[i]->evaluate(frame);
      if (failed(values[i])) return values[i];
    }
    const Function* function = choose(values);
    if (function == nullptr) {
      for (Value& value : values) value = value.resolved();
      function = choose(values);
    }
    if (function == nullptr) return type_error(overloads_[0].function->shown_name(), values);
    if (function->constant_time) return unwrapped(function->body({values, frame.budget}));
    for (const Value& value : values) frame.budget.spend_on(value);
    const Value result = function->body({values, frame.budget});
    frame.budget.spend_on(result);
    return unwrapped(result);
  }

 private:
  using KindSet = std::uint32_t;
  struct Overload {
    const Function* function;
    std::array<KindSet, kMostArguments> kinds{};
  };

  static KindSet only(Kind kind) { return KindSet{1} << static_cast<unsigned>(kind); }

  static KindSet kinds_for(char letter, bool promotes) {
    if (letter == '*') return ~KindSet{0};
    const KindSet fractions = only(Kind::kDouble) | only(Kind::kDecimal);
    if (letter == 'n' || (letter == 'd' && promotes)) return only(Kind::kInt) | only(Kind::kUint) | fractions;
    if (letter == 'd') return fractions;
    return only(type_of(letter).kind);
  }

  [[nodiscard]] const Function* choose(std::span<const Value> values) const {
    for (const Overload& overload : overloads_) {
      std::size_t fitting = 0;
      while (fitting < values.size() && (overload.kinds[fitting] & only(values[fitting].kind())) != 0) ++fitting;
      if (fitting == values.size()) return overload.function;
    }
    return nullptr;
  }

  std::vector<Overload> overloads_;
  std::vector<OperationPtr> arguments_;
};

std::string usage_of(const Function& function) {
  std::string_view letters = function.parameters;
  std::string usage;
  if (function.name.starts_with('.')) {
    usage = type_of(letters[0]).name;
    letters.remove_prefix(1);
  }
  usage.append(function.name).append("(");
  bool first = true;
  for (const char letter : letters) {
    if (letter == '|') {
      usage += '[';
    } else {
      usage.append(std::exchange(first, false) ? "" : ", ").append(type_of(letter).name);
    }
  }
  return usage + (letters.find('|') == std::string_view::npos ? ")" : "])");
}

}  // namespace

const std::vector<const Function*>& all_functions() {
  static const std::vector<const Function*> functions = [] {
    std::vector<const Function*> all;
    for (const auto table : {conversion_functions(), string_functions(), regex_functions(), math_functions(),
                             list_functions(), time_functions(), json_functions(), map_functions(), hash_functions()}) {
      for (const Function& function : table) all.push_back(&function);
    }
    return all;
  }();
  return functions;
}

std::vector<const Function*> find_overloads(std::string_view name, std::size_t argument_count) {
  std::vector<const Function*> found;
  for (const Function* function : all_functions()) {
    if (function->name != name) continue;
    const std::size_t size = function->parameters.size();
    const std::size_t required = std::min(function->parameters.find('|'), size);
    if (argument_count == required || (argument_count > required && argument_count < size)) found.push_back(function);
  }
  return found;
}

bool is_function_namespace(std::string_view name) {
  const std::string prefix = std::string(name) + ".";
  return !name.empty() && std::any_of(all_functions().begin(), all_functions().end(),
                                      [&](const Function* function) { return function->name.starts_with(prefix); });
}

std::string usage_of(std::string_view shown_name) {
  std::string usage;
  for (const Function* function : all_functions()) {
    if (function->shown_name() == shown_name) usage.append(usage.empty() ? "" : " or ").append(usage_of(*function));
  }
  return usage;
}

std::string check_constants(std::span<const Function* const> overloads,
                            std::span<const std::optional<Value>> arguments) {
  for (const Function* function : overloads) {
    if (function->check == nullptr || function->checked_argument >= arguments.size()) continue;
    const std::optional<Value>& argument = arguments[function->checked_argument];
    if (!argument || !argument->is(Kind::kString)) continue;
    if (const Value result = function->check(argument->text()); failed(result)) return std::string(result.text());
  }
  return "";
}

OperationPtr make_call(std::vector<const Function*> overloads, std::vector<OperationPtr> arguments, bool promotes) {
  return std::make_unique<CallOperation>(std::move(overloads), std::move(arguments), promotes);
}

}  // namespace millrace::expr
