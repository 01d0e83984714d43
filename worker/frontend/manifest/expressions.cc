#include "worker/frontend/manifest/expressions.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "worker/plan/change_header.h"
#include "worker/plan/origin_variables.h"
#include "worker/serde/format.h"

namespace millrace::topology::manifest {
namespace {

using expr::Value;
using Kind = spec::Node::Kind;

// The arguments are key, timestamp, headers, up to three operands, perhaps the window's bounds, perhaps the
// record's origin, and perhaps `change`.
constexpr std::size_t kTimestampSlot = 1;
constexpr std::size_t kHeadersSlot = 2;
constexpr std::size_t kOperandSlot = 3;
constexpr std::size_t kMaxSlots = 12;

std::vector<std::string> names_of(Operands operands) {
  switch (operands) {
    case Operands::kValue:
      return {"value"};
    case Operands::kValueAndAcc:
      return {"value", "acc"};
    case Operands::kValueAndItem:
      return {"value", "item"};
    case Operands::kValueAndResponse:
      return {"value", "response"};
    case Operands::kLeftAndRight:
      return {"left", "right"};
    case Operands::kState:
      return {"state"};
    case Operands::kValueAndState:
      return {"value", "state"};
    case Operands::kValueStateAndPrevious:
      return {"value", "state", "previous"};
    case Operands::kNone:
      break;
  }
  return {};
}

Value text_or_bytes(std::string_view bytes) {
  return spec::valid_utf8_length(bytes) == bytes.size() ? Value::string(bytes) : Value::bytes(bytes);
}

Value headers_of(const Record& record) {
  std::vector<expr::MapEntry> entries;
  for (const auto& [name, value] : record.header_list()) {
    if (name == kChangeHeader) continue;
    const bool is_text = spec::valid_utf8_length(name) == name.size();
    entries.push_back({is_text ? Value::string(name) : Value::string(spec::printable(name)),
                       value ? text_or_bytes(*value) : Value()});
  }
  return Value::map(std::move(entries));
}

// The source adds its header after any of the producer's.
Value change_of(const Record& record) {
  NullableBytes bytes;
  for (const auto& [name, value] : record.header_list()) {
    if (name == kChangeHeader) bytes = value;
  }
  return serde::decode(*serde::exact_format(), bytes);
}

// Other expressions' messages need not offer it.
bool may_read_change(std::string_view source) { return source.find(kChangeVariable) != std::string_view::npos; }

bool may_read_origin(std::string_view source) {
  return std::ranges::any_of(kOriginVariables,
                             [source](std::string_view name) { return source.find(name) != std::string_view::npos; });
}

// Whether YAML left the expression's text whole.
bool is_intact(spec::Reader& reader, const spec::Node& node) {
  const std::string remedy = "quote it: put the whole expression in \"double quotes\"";
  if (!node.tag.empty()) {
    reader.report(node, "YAML takes the ! that starts this expression for a tag", remedy);
  } else if (node.kind == Kind::kMap || node.kind == Kind::kList) {
    reader.report(
        node,
        std::string("must be an expression, but YAML takes it for a ") + (node.kind == Kind::kMap ? "map" : "list"),
        remedy);
  } else if (node.text.empty()) {
    reader.report(node, "is empty", "write an expression; for the empty string, write \"''\"");
  } else {
    return true;
  }
  return false;
}

std::string remedy_for(const spec::Node& node, const expr::CompileError& error, bool windowed) {
  if (!windowed && error.problem().find("window") != std::string::npos) {
    return "window.start and window.end exist only after a `window` step, until the key changes";
  }
  const bool lost_quotes = node.quoted && node.text.find_first_of("'\".(") == std::string::npos;
  if (!lost_quotes) return error.remedy();
  return error.remedy() + "; if it is meant as a string, quote it twice: " + spec::excerpt("'" + node.text + "'");
}

}  // namespace

RecordExpression::RecordExpression(expr::Expression expression, std::size_t operands, bool windowed)
    : expression_(std::move(expression)),
      window_slot_(kOperandSlot + operands),
      origin_slot_(window_slot_ + (windowed ? 2 : 0)),
      slots_(origin_slot_ + (may_read_origin(expression_.source()) ? kOriginVariables.size() : 0) +
             (may_read_change(expression_.source()) ? 1 : 0)),
      reads_change_(expression_.reads(kChangeVariable)),
      reads_headers_(expression_.reads("headers")),
      reads_origin_(std::ranges::any_of(kOriginVariables, [this](auto name) { return expression_.reads(name); })),
      reads_more_than_values_(reads_change_ || reads_headers_ || reads_origin_ || expression_.reads("timestamp") ||
                              expression_.reads("window.start") || expression_.reads("window.end")) {
  const expr::ArgumentField* only = expression_.as_field();
  if (only != nullptr && operands > 0 && only->slot() == kOperandSlot) field_ = &only->field();
}

std::optional<RecordExpression> RecordExpression::read(spec::Reader& reader, const spec::Node* node, Operands operands,
                                                       bool windowed, const expr::Params& params) {
  if (node == nullptr || !is_intact(reader, *node)) return std::nullopt;
  const std::vector<std::string> operand_names = names_of(operands);
  std::vector<std::string> variables = {"key", "timestamp", "headers"};
  variables.insert(variables.end(), operand_names.begin(), operand_names.end());
  if (windowed) variables.insert(variables.end(), {"window.start", "window.end"});
  if (may_read_origin(node->text)) variables.insert(variables.end(), kOriginVariables.begin(), kOriginVariables.end());
  if (may_read_change(node->text)) variables.emplace_back(kChangeVariable);
  try {
    return RecordExpression(expr::Expression::compile(node->text, variables, expr::UnknownNames::kRefuse, &params),
                            operand_names.size(), windowed);
  } catch (const expr::CompileError& error) {
    reader.report(*node, "in " + spec::excerpt(node->text) + ", " + error.problem(),
                  remedy_for(*node, error, windowed));
    return std::nullopt;
  }
}

template <typename Use>
auto RecordExpression::with_arguments(const Record& record, const Value* first, const Value* second, const Value* third,
                                      const Use& use) const {
  std::array<const Value*, kMaxSlots> slots = {&record.key, nullptr, nullptr, first, second, third};
  const expr::Expression::Arguments arguments(slots.data(), slots_);
  const Value timestamp = Value::integer(record.timestamp);
  const Value headers = reads_headers_ ? headers_of(record) : Value();
  const Value start = record.window ? Value::integer(record.window->start) : Value();
  const Value end = record.window ? Value::integer(record.window->end) : Value();
  slots[kTimestampSlot] = &timestamp;
  slots[kHeadersSlot] = &headers;
  slots.at(window_slot_) = &start;
  slots.at(window_slot_ + 1) = &end;
  std::array<Value, kOriginVariables.size()> origin;
  if (reads_origin_) {
    const RecordOrigin& known = known_origin(record);
    origin = {Value::string(known.topic_name), Value::integer(known.partition), Value::integer(known.offset)};
    for (std::size_t index = 0; index < origin.size(); ++index) slots.at(origin_slot_ + index) = &origin[index];
  }
  const Value change = reads_change_ ? change_of(record) : Value();
  if (reads_change_) slots.at(slots_ - 1) = &change;
  return use(arguments);
}

Value RecordExpression::evaluate_with_more(const Record& record, const Value* first, const Value* second,
                                           const Value* third) const {
  return with_arguments(record, first, second, third,
                        [this](auto arguments) { return expression_.evaluate(arguments); });
}

bool RecordExpression::test_with_more(const Record& record) const {
  return with_arguments(record, &record.value, nullptr, nullptr,
                        [this](auto arguments) { return expression_.test(arguments); });
}

}  // namespace millrace::topology::manifest
