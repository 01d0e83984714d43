#include <fmt/format.h>

#include <algorithm>

#include "common/base/text.h"
#include "worker/frontend/manifest/cogroup_step.h"
#include "worker/frontend/manifest/fields.h"
#include "worker/frontend/manifest/per_key_steps.h"
#include "worker/frontend/manifest/step.h"
#include "worker/frontend/manifest/windows.h"

namespace millrace::topology::manifest {
namespace {

using spec::Node;

Flow to_table(const Step& step) {
  step.fields({"store"});
  const StoreOptions store = step.store();
  if (const auto* stream = step.ready_as<Stream>()) return stream->to_table(step.at(), store);
  return step.refuse_input();
}

Flow group_by(const Step& step) {
  Function key = step.function(&step.argument());
  if (const auto* stream = step.ready_as<Stream>()) return stream->group_by(step.at(), std::move(key));
  if (const auto* table = step.ready_as<Table>()) return table->group_by(step.at(), std::move(key));
  return step.refuse_input();
}

Flow grouped_by_key(const Step& step, const Origin& at) {
  if (const auto* stream = step.ready_as<Stream>()) return stream->group_by_key(at);
  if (const auto* table = step.ready_as<Table>())
    return table->group_by(at, [](const Record& record) { return record.key; });
  return step.refuse_input();
}

Flow group_by_key(const Step& step) {
  step.fields({});
  return grouped_by_key(step, step.at());
}

// The step's input, with the `groupByKey` that is implied. Nothing if there is a problem.
std::optional<Grouped> grouped_input(const Step& step) {
  if (const auto* grouped = step.ready_as<Grouped>()) return *grouped;
  const Flow implied = grouped_by_key(step, {.flow = step.at().flow, .kind = "groupByKey", .rank = step.at().rank});
  const auto* grouped = std::get_if<Grouped>(&implied);
  return grouped == nullptr ? std::nullopt : std::optional(*grouped);
}

bool aggregates_table(const Step& step) {
  const auto* grouped = std::get_if<Grouped>(&step.input());
  return grouped != nullptr ? grouped->of_table() : std::holds_alternative<Table>(step.input());
}

Flow window(const Step& step) {
  const Windows windows = read_windows(step);
  const auto late = spec::is_set(step.field("late")) ? std::optional(step.sink(*step.field("late"))) : std::nullopt;
  if (step.ready() && aggregates_table(step)) {
    step.reader().report(step.argument(), "does not apply to a table",
                         "put `toStream: {}` before it and before its groupBy");
  }
  const std::optional<Grouped> grouped = grouped_input(step);
  if (!grouped) return Broken{};
  return grouped->window(step.at(), windows, late);
}

Flow count(const Step& step) {
  step.fields({"store"});
  StoreOptions store = step.store();
  const std::optional<Grouped> grouped = grouped_input(step);
  if (!grouped) return Broken{};
  return grouped->count(step.at(), std::move(store));
}

Flow aggregate_with(const Step& step, const StoreOptions& store, AggregateFunction function) {
  const std::optional<Grouped> grouped = grouped_input(step);
  if (!grouped) return Broken{};
  return grouped->aggregate(step.at(), std::move(function), store);
}

// An expression that the input either needs or has no use for. After a broken step there is no telling.
const Node* needed_if(const Step& step, bool needed, std::string_view name, std::string_view example,
                      std::string_view user) {
  if (std::holds_alternative<Broken>(step.input())) return step.field(name);
  if (!needed) {
    step.forbid({name}, fmt::format("applies only to {}", user));
  } else if (step.field(name) == nullptr && step.ready()) {
    step.reader().report(step.argument(), fmt::format("needs `{}` for {}", name, user),
                         fmt::format("write, for example, `{}: {}`", name, example));
  }
  return needed ? step.field(name) : nullptr;
}

Folder read_subtract(const Step& step) {
  return step.folder(needed_if(step, aggregates_table(step), "subtract", "acc - value", "a grouped table"));
}

Flow reduce(const Step& step) {
  step.fields({"store", "add", "subtract"});
  const Folder add = step.folder(step.required_expression("add", "acc + value"));
  const Folder subtract = read_subtract(step);
  return aggregate_with(step, step.store(), Reduce{add, subtract});
}

Flow aggregate(const Step& step) {
  step.fields({"store", "fields", "init", "add", "subtract", "merge"});
  const StoreOptions store = step.store();
  const Node* form = step.reader().one_of(step.argument(), {"fields", "add"});
  if (form == nullptr) return Broken{};
  if (form->name == "fields") {
    step.forbid({"init", "subtract", "merge"}, "is not needed beside `fields`");
    return aggregate_with(step, store, read_fields(step, *form));
  }
  const Function init = step.function(step.required_expression("init", "\"0\""), Operands::kNone);
  const Folder add = step.folder(form);
  const Folder subtract = read_subtract(step);
  const auto* grouped = std::get_if<Grouped>(&step.input());
  const bool sessions =
      grouped != nullptr && grouped->opens_windows() && grouped->windows()->kind == WindowKind::kSession;
  const Joiner merge = step.joiner(needed_if(step, sessions, "merge", "left + right", "a `window` of sessions"));
  return aggregate_with(step, store, Fold{init, add, subtract, merge});
}

Flow suppress(const Step& step) {
  const spec::Words forms = {"untilWindowCloses", "timeLimit"};
  const Node* form = step.reader().one_of(step.fields({"untilWindowCloses", "timeLimit", "store"}), forms);
  const StoreOptions store = step.store();
  if (form == nullptr) return Broken{};
  std::optional<Millis> time_limit;
  if (form->name == "timeLimit") {
    time_limit = step.reader().duration(step.required("timeLimit", "10s"));
  } else {
    step.reader().object(form, {});
  }
  const auto* table = step.ready_as<Table>();
  if (table == nullptr) return step.refuse_input();
  return time_limit ? table->suppress_for(step.at(), *time_limit, store)
                    : table->suppress_until_window_closes(step.at(), store);
}

// The arguments of a `join`, whichever two kinds of flow it joins.
struct Join {
  Flow other;
  JoinType type = JoinType::kInner;
  Joiner joiner;
  JoinWindow window;
  Function key;
  Function foreign_key;
  StoreOptions store;
};

JoinWindow read_join_window(const Step& step) {
  spec::Reader& reader = step.reader();
  const Millis grace = reader.duration(step.field("grace")).value_or(0);
  const Node* within = step.field("within");
  if (within == nullptr || within->kind != Node::Kind::kMap) {
    const Millis apart = reader.duration(within).value_or(0);
    return {.before = apart, .after = apart, .grace = grace};
  }
  reader.object(within, {"before", "after"});
  return {.before = reader.duration(within->find("before")).value_or(0),
          .after = reader.duration(within->find("after")).value_or(0),
          .grace = grace};
}

void forbid_outer(const Step& step, const Join& join, std::string_view what) {
  if (join.type != JoinType::kOuter) return;
  step.reader().report(*step.field("type"), fmt::format("{} cannot be outer", what), "write inner or left");
}

Flow join_stream(const Step& step, const Stream& stream, const Join& join) {
  step.forbid({"foreignKey"}, "applies only to a join of two tables; on a stream, put a selectKey before the join");
  const auto* global = std::get_if<GlobalTableHandle>(&join.other);
  if (global == nullptr)
    step.forbid({"key"}, "applies only to a join with a global table; put a selectKey before the join");
  if (const auto* other = std::get_if<Stream>(&join.other)) {
    step.required("within", "5m");
    if (!step.ready()) return Broken{};
    return stream.join(step.at(), *other, join.type, join.window, join.joiner, join.store);
  }
  step.forbid({"within"}, "applies only to a join of two streams");
  if (global != nullptr) step.forbid({"grace"}, "does not apply to a global table, which has no history");
  const bool waits = spec::is_set(step.field("grace"));
  if (!waits) step.forbid({"store"}, "a stream's join with a table stores nothing, unless it has a `grace`");
  forbid_outer(step, join, "a stream's join with a table");
  if (!step.ready()) return Broken{};
  if (global != nullptr) return stream.join(step.at(), *global, join.type, join.key, join.joiner);
  const auto& table = std::get<Table>(join.other);
  if (waits) return stream.join(step.at(), table, join.type, join.window.grace, join.joiner, join.store);
  return stream.join(step.at(), table, join.type, join.joiner);
}

Flow join_table(const Step& step, const Table& table, const Join& join) {
  const auto* other = std::get_if<Table>(&join.other);
  if (other == nullptr) {
    step.reader().report(*step.field("with"), fmt::format("a table cannot join {}", noun_of(join.other)),
                         "put `toStream: {}` before the join, or make the other flow a `table`");
    return Broken{};
  }
  step.forbid({"within"}, "applies only to a join of two streams");
  step.forbid({"grace"}, "applies only to a stream's join");
  step.forbid({"key"}, "applies only to a join with a global table; between tables, write foreignKey");
  if (join.foreign_key) forbid_outer(step, join, "a join by foreign key");
  if (!step.ready()) return Broken{};
  if (!join.foreign_key) return table.join(step.at(), *other, join.type, join.joiner, join.store);
  return table.join_by_foreign_key(step.at(), *other, join.type, join.foreign_key, join.joiner, join.store);
}

Flow join(const Step& step) {
  step.fields({"with", "type", "value", "store", "within", "grace", "key", "foreignKey"});
  const Join arguments{
      .other = step.compilation().resolve(step.required("with", "customers")),
      .type = step.reader().choice<JoinType>(step.field("type"), {"inner", "left", "outer"}).value_or(JoinType::kInner),
      .joiner = step.joiner(step.required_expression("value", "\"{'order': left, 'customer': right}\"")),
      .window = read_join_window(step),
      .key = step.function(step.field("key")),
      .foreign_key = step.function(step.field("foreignKey")),
      .store = step.store()};
  if (std::holds_alternative<Broken>(arguments.other)) return Broken{};
  if (std::holds_alternative<Grouped>(arguments.other)) {
    step.reader().report(*step.field("with"), "names grouped records, which cannot be joined",
                         "end that flow with count, reduce or aggregate");
  }
  if (const auto* stream = step.ready_as<Stream>()) return join_stream(step, *stream, arguments);
  if (const auto* table = step.ready_as<Table>()) return join_table(step, *table, arguments);
  return step.refuse_input();
}

Flow dedupe(const Step& step) {
  step.fields({"store", "id", "within"});
  Function id = step.function(step.required_expression("id", "value.eventId"));
  const Millis within = step.reader().duration(step.required("within", "1h")).value_or(0);
  const StoreOptions store = step.store();
  if (const auto* stream = step.ready_as<Stream>()) return stream->dedupe(step.at(), std::move(id), within, store);
  return step.refuse_input();
}

// Takes the place of a processor that only spec.image has, so that the steps around it can still be checked.
UserStep left_to_image(const Step& step, const std::string& name) {
  Compilation& compilation = step.compilation();
  const std::string message = "the processor " + spec::excerpt(name) + " is not part of this program";
  if (compilation.app.image.empty()) {
    step.reader().report(*step.field("name"), message, "set spec.image to an image whose program registers it");
  } else if (!compilation.result.needs_image) {
    compilation.result.needs_image =
        step.reader().problem(*step.field("name"), message, "use the program in spec.image");
  }
  return {};
}

Flow process(const Step& step) {
  spec::Reader& reader = step.reader();
  step.fields({"name", "stores", "config"});
  const std::string name = reader.text(step.required("name", "my-processor")).value_or("");
  std::vector<std::string> stores;
  for (const Node& store : reader.list(step.field("stores")))
    stores.push_back(reader.name(&store, kMaxNameLength).value_or(""));
  const std::string config = reader.entries(step.field("config")).empty() ? "{}" : spec::to_json(*step.field("config"));
  const auto* stream = step.ready_as<Stream>();
  if (stream == nullptr) return step.refuse_input();
  const ProcessorRegistry& registry = step.compilation().processors;
  return stream->process(step.at(), registry ? registry(step.at(), name, stores, config) : left_to_image(step, name));
}

}  // namespace

std::vector<StepKind> stateful_step_kinds() {
  return {{"toTable", to_table},        {"groupBy", group_by},  {"groupByKey", group_by_key},
          {"window", window},           {"count", count},       {"reduce", reduce},
          {"aggregate", aggregate},     {"suppress", suppress}, {"join", join},
          {"dedupe", dedupe},           {"sort", compile_sort}, {"stateful", compile_stateful},
          {"cogroup", compile_cogroup}, {"process", process}};
}

}  // namespace millrace::topology::manifest
