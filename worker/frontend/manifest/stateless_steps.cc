#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/base/log.h"
#include "common/base/text.h"
#include "worker/frontend/manifest/step.h"
#include "worker/plan/without_fields.h"
#include "worker/value/json.h"

namespace millrace::topology::manifest {
namespace {

using spec::Node;

constexpr int kMaxPartitions = 10'000;

Flow filter(const Step& step) {
  Predicate keep = step.predicate(&step.argument());
  if (const auto* stream = step.ready_as<Stream>()) return stream->then(step.at(), steps::Filter{std::move(keep)});
  if (const auto* table = step.ready_as<Table>()) return table->filter(step.at(), std::move(keep));
  return step.refuse_input();
}

Flow replace_values(const Step& step, Function map) {
  if (const auto* stream = step.ready_as<Stream>()) return stream->then(step.at(), steps::MapValues{std::move(map)});
  if (const auto* table = step.ready_as<Table>()) return table->map_values(step.at(), std::move(map));
  return step.refuse_input();
}

Flow map_values(const Step& step) { return replace_values(step, step.function(&step.argument())); }

Flow set(const Step& step) {
  std::vector<std::pair<std::string, Function>> fields;
  CelList cel;
  for (const Node& entry : step.value_fields(step.argument(), "{total: value.price * value.quantity}")) {
    fields.emplace_back(entry.name, step.function(&entry));
    for (Cel& expression : fields.back().second.cel()) cel.push_back(std::move(expression));
  }
  const auto set_fields = [fields = std::move(fields)](const Record& record) {
    std::vector<expr::MapEntry> changes;
    changes.reserve(fields.size());
    for (const auto& [name, compute] : fields) changes.push_back({Value::borrowed_string(name), compute(record)});
    return expr::with_fields(record.value, changes);
  };
  return replace_values(step, Function(std::move(cel), set_fields));
}

std::vector<std::string> read_names(const Step& step) {
  if (step.argument().kind == Node::Kind::kScalar) {
    step.compilation().warn(step.argument(), "Kubernetes takes only a list here", "put the name in [brackets]");
  }
  std::vector<std::string> names;
  for (const Node& item : one_or_list(step.reader(), &step.argument())) {
    if (std::optional<std::string> name = step.reader().text(&item)) names.push_back(std::move(*name));
  }
  return names;
}

// As an expression, so that `describe` shows them and a change to them is seen.
CelList cel_of_names(const Step& step, const std::vector<std::string>& names) {
  std::vector<std::string> quoted(names.size());
  for (std::size_t index = 0; index < names.size(); ++index) expr::append_json_string(quoted[index], names[index]);
  try {
    return {{step.at().kind, expr::Expression::compile(fmt::format("[{}]", fmt::join(quoted, ", ")), {})}};
  } catch (const expr::CompileError& error) {
    throw BuildError(step.at(), "lists too much: " + error.problem(), "split it into several steps");
  }
}

Flow remove(const Step& step) {
  const std::vector<std::string> names = read_names(step);
  for (const std::string& name : names) {
    if (name.find('.') == std::string::npos) continue;
    step.compilation().warn(step.argument(), spec::excerpt(name) + " is taken as one field's name, not as a path",
                            "for a field inside another, write `set: {a: \"value.a.without(['b'])\"}`");
  }
  return replace_values(step, Function(cel_of_names(step, names), without_fields(names)));
}

Flow set_headers(const Step& step) {
  steps::EditHeaders edit;
  for (const Node& entry : step.value_fields(step.argument(), "{source: topic}")) {
    edit.set.push_back({entry.name, step.function(&entry)});
  }
  return step.on_stream(std::move(edit));
}

Flow remove_headers(const Step& step) { return step.on_stream(steps::EditHeaders{.remove = read_names(step)}); }

Flow select_key(const Step& step) { return step.on_stream(steps::Map{.key = step.function(&step.argument())}); }

// As at a source, a count in the wrong unit lands in 1970. There is no `notBefore` here, so a timestamp is trusted.
Millis mapped_time(const Value& time, Millis before) {
  constexpr Millis kYear1971 = 31'536'000'000;
  const Millis millis = serde::event_time(time, {}, wall_clock_ms());
  if (millis >= kYear1971 || before <= kYear1971 || time.is(expr::Kind::kTimestamp)) return millis;
  throw expr::ValueError(fmt::format(
      "event time {} is in 1970, as `map` counts milliseconds; multiply seconds by 1000 and days by 86400000, read a "
      "date's digits with time.parse, or give a timestamp(...) if such times are real",
      expr::describe(time)));
}

Flow map(const Step& step) {
  if (step.fields({"key", "value", "headers", "timestamp"}).children.empty()) {
    step.reader().report(step.argument(), "changes nothing", "give any of key, value, headers and timestamp");
  }
  steps::Map mapping{.key = step.function(step.field("key")),
                     .value = step.function(step.field("value")),
                     .headers = step.function(step.field("headers"))};
  if (const Function time = step.function(step.field("timestamp"))) {
    mapping.timestamp =
        TimeFunction(time.cel(), [time](const Record& record) { return mapped_time(time(record), record.timestamp); });
  }
  return step.on_stream(std::move(mapping));
}

Flow peek(const Step& step) {
  const std::string label = step.at().flow + "/" + (step.at().name.empty() ? "peek" : step.at().name);
  const Function look = step.function(&step.argument());
  const auto show = [label, look](const Record& record) { log::info("{}: {}", label, expr::to_json(look(record))); };
  if (const auto* stream = step.ready_as<Stream>())
    return stream->then(step.at(), steps::Peek{Action(look.cel(), show)});
  const auto* table = step.ready_as<Table>();
  if (table == nullptr) return step.refuse_input();
  const auto show_rows = [show](const Record& record) {
    if (!record.value.is_null()) show(record);
  };
  table->to_stream(step.at()).then(step.at(), steps::Peek{Action(look.cel(), show_rows)});
  return *table;
}

Flow flat_map_values(const Step& step) {
  return step.on_stream(steps::FlatMap{.each = step.function(&step.argument())});
}

Flow flat_map(const Step& step) {
  step.fields({"each", "key", "value"});
  return step.on_stream(steps::FlatMap{.each = step.function(step.required_expression("each", "value.items")),
                                       .key = step.item_function(step.field("key")),
                                       .value = step.item_function(step.field("value"))});
}

// Only the conditions. Each branch's name and steps make a flow of their own.
Flow branch(const Step& step) {
  const std::span<const Node> branches = step.reader().list(&step.argument());
  if (branches.empty()) step.reader().report(step.argument(), "has no branches", "write [{name, when}, ..., {name}]");
  std::vector<Predicate> conditions;
  for (const Node& item : branches) {
    const Node* when = item.find("when");
    if (when == nullptr && &item != &branches.back()) {
      step.reader().report(item, "takes every record, so the branches after it get none",
                           "give it a `when`, or move it to the end");
    }
    conditions.push_back(step.predicate(when));
  }
  if (const auto* stream = step.ready_as<Stream>()) return stream->branch(step.at(), std::move(conditions));
  return step.refuse_input();
}

Flow merge(const Step& step) {
  const std::span<const Node> names = one_or_list(step.reader(), &step.argument());
  if (step.argument().kind == Node::Kind::kScalar) {
    step.compilation().warn(step.argument(), "Kubernetes takes only a list here", "put the name in [brackets]");
  }
  std::vector<Stream> others;
  for (const Node& name : names) {
    const Flow other = step.compilation().resolve(&name);
    if (const auto* stream = std::get_if<Stream>(&other)) {
      others.push_back(*stream);
    } else if (!std::holds_alternative<Broken>(other)) {
      step.reader().report(name,
                           fmt::format("{} is {}, and only streams merge", spec::excerpt(name.text), noun_of(other)),
                           "end that flow as a stream; a table becomes one with `toStream: {}`");
    }
  }
  const auto* stream = step.ready_as<Stream>();
  if (stream == nullptr) return step.refuse_input();
  if (others.size() < names.size()) return Broken{};
  return stream->merge(step.at(), others);
}

Flow repartition(const Step& step) {
  step.fields({"partitions"});
  const std::optional<int> partitions = step.reader().integer(step.field("partitions"), 1, kMaxPartitions);
  if (const auto* stream = step.ready_as<Stream>()) return stream->repartition(step.at(), partitions);
  return step.refuse_input();
}

Flow to_stream(const Step& step) {
  step.fields({});
  if (const auto* table = step.ready_as<Table>()) return table->to_stream(step.at());
  if (const auto* stream = step.ready_as<Stream>()) return *stream;
  return step.refuse_input();
}

// The flow goes on as it was, so that it can be written to a second topic or continued.
Flow to(const Step& step) {
  Sink sink = step.sink(step.argument());
  if (const auto* stream = step.ready_as<Stream>()) {
    stream->to(step.at(), std::move(sink));
  } else if (const auto* table = step.ready_as<Table>()) {
    table->to_stream({.flow = step.at().flow, .kind = "toStream", .rank = step.at().rank})
        .to(step.at(), std::move(sink));
  } else {
    return step.refuse_input();
  }
  return step.input();
}

}  // namespace

std::vector<StepKind> stateless_step_kinds() {
  return {{"filter", filter},
          {"mapValues", map_values},
          {"selectKey", select_key},
          {"peek", peek},
          {"set", set},
          {"remove", remove},
          {"setHeaders", set_headers},
          {"removeHeaders", remove_headers},
          {"map", map},
          {"flatMapValues", flat_map_values},
          {"flatMap", flat_map},
          {"branch", branch},
          {"merge", merge},
          {"repartition", repartition},
          {"toStream", to_stream},
          {"to", to}};
}

}  // namespace millrace::topology::manifest
