#include "worker/frontend/manifest/per_key_steps.h"

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace millrace::topology::manifest {
namespace {

using spec::Node;

Joiner read_emit(const Step& step) {
  const std::optional<RecordExpression> code = step.expression(step.field("emit"), Operands::kValueStateAndPrevious);
  if (!code) return {};
  return {CelList{Cel{"emit", code->expression()}},
          [code = *code](const Record& record, const Value& state, const Value& previous) {
            return code.evaluate(record, &record.value, &state, &previous);
          }};
}

Folder read_timeout_emit(const Step& step, const Node* node) {
  const std::optional<RecordExpression> code = step.expression(node, Operands::kState);
  if (!code) return {};
  for (const std::string_view name :
       {"headers", "window.start", "window.end", "change", "topic", "partition", "offset"}) {
    if (!code->expression().reads(name)) continue;
    step.reader().report(*node, fmt::format("reads `{}`, but no record comes with a time-out", name),
                         "have `update` keep what you need in the state");
  }
  return {CelList{Cel{"timeout.emit", code->expression()}},
          [code = *code](const Record& record, const Value& state) { return code.evaluate(record, &state); }};
}

std::optional<steps::Stateful::Timeout> read_timeout(const Step& step) {
  if (!spec::is_set(step.field("timeout"))) return std::nullopt;
  spec::Reader& reader = step.reader();
  enum class Clock : std::uint8_t { kEvent, kWall };
  const Node& map = reader.object(step.field("timeout"), {"after", "clock", "emit"});
  return steps::Stateful::Timeout{
      .after = reader.duration(reader.required(map, "after", "1h"), 1).value_or(1),
      .by_wall_clock = reader.choice<Clock>(map.find("clock"), {"event", "wall"}) == Clock::kWall,
      .emit = read_timeout_emit(step, map.find("emit"))};
}

Flow refuse_input(const Step& step, std::string_view remedy_if_grouped) {
  if (step.ready_as<Grouped>() == nullptr) return step.refuse_input();
  step.reader().report(step.argument(), "does not apply to grouped records", std::string(remedy_if_grouped));
  return Broken{};
}

}  // namespace

Flow compile_sort(const Step& step) {
  step.fields({"store", "grace", "late"});
  const Millis grace = step.reader().duration(step.required("grace", "10s")).value_or(0);
  auto late = spec::is_set(step.field("late")) ? std::optional(step.sink(*step.field("late"))) : std::nullopt;
  const StoreOptions store = step.store();
  if (const auto* stream = step.ready_as<Stream>()) return stream->sort(step.at(), grace, std::move(late), store);
  return refuse_input(step, "put it before the groupBy and the window");
}

Flow compile_stateful(const Step& step) {
  step.fields({"store", "init", "update", "emit", "timeout"});
  steps::Stateful stateful{
      .init = step.function(step.field("init"), Operands::kNone),
      .update = step.folder(step.required_expression("update", "state + value.amount"), Operands::kValueAndState),
      .emit = read_emit(step),
      .timeout = read_timeout(step)};
  const StoreOptions store = step.store();
  if (const auto* stream = step.ready_as<Stream>()) return stream->stateful(step.at(), std::move(stateful), store);
  return refuse_input(step, "it keeps state by the records' own key, so write selectKey in place of groupBy");
}

}  // namespace millrace::topology::manifest
