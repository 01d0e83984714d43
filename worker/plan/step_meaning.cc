#include "worker/plan/step_meaning.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <variant>

#include "common/base/murmur2.h"
#include "worker/plan/call.h"
#include "worker/plan/fields.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

using Role = api::Meaning::Role;

// So that laying an expression out anew changes nothing. Strings that escape or nest their quotes are not worth it.
std::string without_layout(std::string_view source) {
  for (const std::string_view mark : {"\\", "'''", "\"\"\"", "//"}) {
    if (source.find(mark) != std::string_view::npos) return std::string(source);
  }
  std::string text;
  char quote = 0;
  for (const char letter : source) {
    if (quote == 0 && (letter == ' ' || letter == '\n' || letter == '\t' || letter == '\r')) continue;
    if (letter == quote) {
      quote = 0;
    } else if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    }
    text += letter;
  }
  return text;
}

std::string text_of(const CelList& list) {
  std::string text;
  for (const auto& [name, expression] : list) {
    text += fmt::format("{:?} {:?} {:?};", name, without_layout(expression.source()), expression.params_read());
  }
  return text;
}

std::string_view name_of(JoinType type) {
  if (type == JoinType::kInner) return "inner";
  return type == JoinType::kLeft ? "left" : "outer";
}

api::FieldMeaning meaning_of(const Field& field, bool of_table, bool has_text) {
  const FieldMemory memory = memory_of(field.kind, of_table);
  api::FieldMeaning meaning{.function = std::string(name_of(field.kind)), .keeps_rows = has_rows(memory)};
  if (field.kind == FieldKind::kTopN || field.kind == FieldKind::kBottomN || field.kind == FieldKind::kCollect) {
    meaning.function += fmt::format(" of {}", field.limit);
  }
  if (!has_text) return meaning;
  const bool is_extreme = field.kind == FieldKind::kMin || field.kind == FieldKind::kMax;
  meaning.measure = checksum(text_of(is_extreme ? field.value.cel() : field.by.cel()));
  meaning.expressions = checksum(text_of(cel_of(field.value, field.by, field.where)));
  return meaning;
}

// Visits a step, and changes what the safe default says of it: its store is only ever read by a step of the same kind,
// and may not go while it holds results.
class Refinement {
 public:
  Refinement(const LogicalPlan& plan, StepMeaning& meaning) : plan_(plan), meaning_(meaning) {}

  void operator()(const auto& /*step*/) const {}

  void operator()(const steps::ReadTopics& step) const {
    meaning_.settings =
        fmt::format("{} {} {} {}", fmt::join(step.source.declared_names(), ","), step.source.key_format->name(),
                    step.source.value_format->name(), step.source.envelope.has_value());
  }
  void operator()(const steps::EditHeaders& step) const { meaning_.settings = fmt::format("{}", step.remove); }
  void operator()(const steps::Call& step) const {
    meaning_.role = Role::kQueue;
    meaning_.settings = step.definition->method + " " + step.definition->url;
  }
  void operator()(const steps::Dedupe& step) const {
    meaning_.words = fmt::format("dedupe of {} keys", plan_.stores.at(step.store).key_format->name());
  }
  void operator()(const steps::Stateful& /*step*/) const { meaning_.role = Role::kHistory; }
  void operator()(const steps::Process& /*step*/) const { meaning_.words = "a processor"; }

  // `add_meanings` knows better, since it sees what feeds the table. Rows that wait for a `ttl` are no held results.
  void operator()(const steps::TableSource& /*step*/) const {
    meaning_.role = Role::kHistory;
    meaning_.words = "table";
  }
  void operator()(const steps::TableFilter& /*step*/) const { derived("filter"); }
  void operator()(const steps::TableMapValues& /*step*/) const { derived("mapValues"); }
  void operator()(const steps::TableJoin& step) const {
    derived(fmt::format("{} join of tables", name_of(step.type)));
    meaning_.settings = name_of(step.type);
  }
  void operator()(const steps::ForeignKeyRespond& step) const {
    derived(fmt::format("{} join by foreign key", name_of(step.join.type)));
    meaning_.settings = name_of(step.join.type);
  }

  void operator()(const steps::Aggregate& step) const {
    const bool of_table = step.input == steps::Aggregate::Input::kGroupedTable;
    const auto* fields = std::get_if<Fields>(&step.function);
    meaning_.role = of_table ? Role::kDerived : Role::kHistory;
    meaning_.words = fields != nullptr                               ? "aggregate with fields"
                     : std::holds_alternative<Count>(step.function)  ? "count"
                     : std::holds_alternative<Reduce>(step.function) ? "reduce"
                                                                     : "aggregate";
    if (of_table) meaning_.words += " of a grouped table";
    if (step.input == steps::Aggregate::Input::kWindowedStream) meaning_.words += " of windowed records";
    if (fields == nullptr) return;
    meaning_.expressions.clear();
    for (const Field& field : *fields) {
      meaning_.fields[field.name] = meaning_of(field, of_table, !plan_.options.topology_json.empty());
    }
  }

  void operator()(const steps::Suppress& step) const {
    meaning_.words = step.time_limit ? "suppress with timeLimit" : "suppress untilWindowCloses";
  }

  void operator()(const steps::StreamJoin& step) const {
    meaning_.role = Role::kHistory;
    meaning_.words = fmt::format("{} join from {}ms before to {}ms after", name_of(step.type), step.window.before,
                                 step.window.after);
    meaning_.settings = meaning_.words;
  }
  void operator()(const steps::StreamTableJoin& step) const {
    meaning_.role = Role::kHeld;
    meaning_.words = "join with a grace";
    meaning_.settings = name_of(step.type);
  }
  void operator()(const steps::GlobalTableJoin& step) const { meaning_.settings = name_of(step.type); }

 private:
  void derived(std::string words) const {
    meaning_.role = Role::kDerived;
    meaning_.words = std::move(words);
  }

  const LogicalPlan& plan_;
  StepMeaning& meaning_;
};

}  // namespace

StepMeaning meaning_of(const LogicalPlan& plan, const Node& node) {
  StepMeaning meaning{.role = traits_of(node.step).holds_results ? Role::kHeld : Role::kHistory,
                      .words = node.at.kind,
                      .expressions = text_of(expressions_of(node.step))};
  std::visit(Refinement(plan, meaning), node.step);
  return meaning;
}

std::string checksum(std::string_view text) {
  return fmt::format("{:08x}", static_cast<std::uint32_t>(kafka::murmur2(text)));
}

}  // namespace millrace::topology
