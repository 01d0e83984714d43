#include "worker/engine/lowering.h"

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <variant>

#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/cogroup.h"
#include "worker/engine/processors/expiry.h"
#include "worker/engine/processors/fill.h"
#include "worker/engine/processors/grace_join.h"
#include "worker/engine/processors/history.h"
#include "worker/engine/processors/joins.h"
#include "worker/engine/processors/sort.h"
#include "worker/engine/processors/streams.h"
#include "worker/engine/processors/support.h"
#include "worker/engine/processors/tables.h"
#include "worker/engine/task_alarm.h"
#include "worker/plan/fills.h"
#include "worker/plan/lifetime.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

using MakeProcessor = LoweredPlan::MakeProcessor;

processors::AggregationPtr aggregation_of(const steps::Aggregate& step) {
  const AggregateFunction& function = step.function;
  if (const auto* reduce = std::get_if<Reduce>(&function)) return processors::reducing(reduce->add, reduce->subtract);
  if (const auto* fields = std::get_if<Fields>(&function)) {
    const bool of_table = step.input == steps::Aggregate::Input::kGroupedTable;
    return of_table ? processors::by_fields_of_table(*fields) : processors::by_fields(*fields);
  }
  if (const auto* fold = std::get_if<Fold>(&function)) {
    return processors::folding(fold->init, fold->add, fold->subtract, fold->merge);
  }
  return processors::counting();
}

processors::Factory aggregator_for(steps::Aggregate::Input input, processors::Aggregate aggregate) {
  using Input = steps::Aggregate::Input;
  if (input == Input::kGroupedTable) return processors::aggregate_table(std::move(aggregate));
  if (input == Input::kWindowedStream) return processors::aggregate_windowed_stream(std::move(aggregate));
  return processors::aggregate_stream(std::move(aggregate));
}

// Which rows a lookup finds.
enum class Rows : std::uint8_t {
  kLatest,
  kUnexpired,  // The latest, unless they have expired by the time of a stream's record.
  kAsOf,       // Likewise, but the versions of that time where there is a history.
};

// Visits a step. There is no default, so a new step that is not stateless does not compile until it has its entry.
class Lowering {
 public:
  explicit Lowering(const LogicalPlan& plan) : plan_(plan) {}

  template <steps::Stateless Step>
  MakeProcessor operator()(const Step& step) const {
    return processors::applying(step);
  }

  MakeProcessor operator()(const steps::ReadTopics& /*step*/) const { return {}; }
  MakeProcessor operator()(const steps::ReadRepartition& /*step*/) const { return {}; }
  MakeProcessor operator()(const steps::WriteTopic& /*step*/) const { return {}; }
  MakeProcessor operator()(const steps::WriteRepartition& /*step*/) const { return {}; }
  MakeProcessor operator()(const steps::Repartition& /*step*/) const {
    throw std::logic_error("the plan's repartitions have not been placed");
  }

  MakeProcessor operator()(const steps::FlatMap& step) const {
    return processors::flat_map(step.each, step.key, step.value);
  }
  MakeProcessor operator()(const steps::Dedupe& step) const {
    return processors::dedupe(step.id, step.within, store(step.store));
  }
  MakeProcessor operator()(const steps::Sort& step) const {
    return processors::sort_by_time(step.grace, store(step.buffer));
  }
  MakeProcessor operator()(const steps::Stateful& step) const {
    processors::Stateful stateful{step, store(step.store)};
    if (step.timeout) stateful.timers = store(step.timers);
    return [stateful](UserContext& context) {
      return processors::make_stateful(context, stateful, std::make_unique<TaskAlarm>(context));
    };
  }
  MakeProcessor operator()(const steps::Call& /*step*/) const { return {}; }
  MakeProcessor operator()(const steps::Process& step) const {
    if (step.make) return step.make;
    return [](UserContext& /*context*/) -> std::unique_ptr<processors::Processor> {
      throw std::logic_error("a processor of this app is not part of this program");
    };
  }

  MakeProcessor operator()(const steps::TableSource& step) const {
    return with_ttl(step.table, processors::table_source(output_of(step.table)));
  }
  MakeProcessor operator()(const steps::TableFilter& step) const {
    return with_ttl(step.table, processors::table_filter(step.keep, output_of(step.table)));
  }
  MakeProcessor operator()(const steps::TableMapValues& step) const {
    return with_ttl(step.table, processors::table_map_values(step.map, output_of(step.table)));
  }
  MakeProcessor operator()(const steps::GroupTable& step) const {
    return processors::table_group_by(step.key, step.value, step.key_format,
                                      step.identifies_rows ? plan_.tables[step.table].key_format : nullptr);
  }

  MakeProcessor operator()(const steps::Aggregate& step) const {
    const LogicalTable& table = plan_.tables[step.table];
    processors::Factory aggregator = aggregator_of(step);
    if (table.lifetime.history) {
      aggregator = processors::keeping_versions(std::move(aggregator), store(table.store), history_of(table),
                                                step.input == steps::Aggregate::Input::kGroupedTable);
    }
    return with_ttl(step.table, std::move(aggregator));
  }

  MakeProcessor operator()(const steps::Suppress& step) const {
    const std::optional<Windows>& windows = plan_.tables[step.table].windows;
    if (step.time_limit) return processors::suppress_for(*step.time_limit, windows, store(step.buffer));
    return processors::suppress_until_window_closes(windows.value(), store(step.buffer));
  }

  MakeProcessor operator()(const steps::StreamJoin& step) const {
    return processors::join_streams({step.type, step.window, step.joiner, store(step.left_store),
                                     store(step.right_store), store(step.pending_store)});
  }
  MakeProcessor operator()(const steps::StreamTableJoin& step) const {
    const processors::TableView rows = view_of(step.right, Rows::kAsOf);
    processors::Factory join = processors::join_stream_to_table(
        step.type, step.ignores_window ? processors::by_plain_key(rows) : rows, {}, step.joiner, step.passes_deletes);
    if (!step.grace) return join;
    const LogicalTable& versioned = plan_.tables[plan_.tables[step.right].versions_from.value()];
    return processors::joining_after_grace(
        std::move(join), {*step.grace, versioned.lifetime.history.value(), store(step.buffer), step.passes_deletes});
  }
  MakeProcessor operator()(const steps::GlobalTableJoin& step) const {
    return processors::join_stream_to_table(step.type, processors::stored_view(store(step.store)), step.key,
                                            step.joiner, step.passes_deletes);
  }
  MakeProcessor operator()(const steps::TableJoin& step) const {
    return with_ttl(step.table, processors::join_tables(join_of(step), output_of(step.table)));
  }

  MakeProcessor operator()(const steps::ForeignKeySubscribe& step) const {
    return processors::foreign_key_subscribe(join_of(step.join));
  }
  MakeProcessor operator()(const steps::ForeignKeyRespond& step) const {
    return processors::foreign_key_respond(join_of(step.join));
  }
  MakeProcessor operator()(const steps::ForeignKeyResolve& step) const {
    return processors::foreign_key_resolve(join_of(step.join));
  }

  // The step that `make` gives, which first takes the rows that the tables hold.
  [[nodiscard]] MakeProcessor filled(MakeProcessor make, const Fill& planned) const {
    processors::Fill fill{.name = planned.name};
    for (const TableId table : planned.tables) fill.tables.push_back(view_of(table));
    for (const std::string& name : stores_behind(plan_, planned.tables)) fill.stores.push_back(store(name));
    return [make = std::move(make), fill = std::move(fill)](UserContext& context) {
      return processors::with_fill(context, make(context), fill);
    };
  }

 private:
  [[nodiscard]] const StoreSpec& store(const std::string& name) const { return plan_.stores.at(name); }

  [[nodiscard]] processors::Factory aggregator_of(const steps::Aggregate& step) const {
    const LogicalTable& table = plan_.tables[step.table];
    processors::Aggregate aggregate{aggregation_of(step), store(table.store), step.windows, table.sends_old_values};
    if (!step.values_store.empty()) aggregate.values = store(step.values_store);
    aggregate.shares_store = std::ranges::any_of(plan_.nodes, [&](const Node& node) {
      return &node != &plan_.nodes[table.node] && std::ranges::count(node.stores, table.store) > 0;
    });
    if (step.cogrouped.empty()) return aggregator_for(step.input, std::move(aggregate));
    return processors::cogroup(step.cogrouped,
                               [aggregate, input = step.input, fold = std::get<Fold>(step.function)](Folder add) {
                                 processors::Aggregate of_task = aggregate;
                                 of_task.aggregation = processors::folding(fold.init, std::move(add), {}, fold.merge);
                                 return aggregator_for(input, std::move(of_task));
                               });
  }

  [[nodiscard]] processors::History history_of(const LogicalTable& table) const {
    return {table.lifetime.history.value(), store(history_store_of(table.store))};
  }

  [[nodiscard]] processors::Factory with_ttl(TableId id, processors::Factory rows) const {
    const LogicalTable& table = plan_.tables[id];
    if (!table.lifetime.ttl) return rows;
    return processors::expiring(std::move(rows),
                                {.ttl = *table.lifetime.ttl,
                                 .rows = store(table.store),
                                 .index = store(expiry_store_of(table.store)),
                                 .sends_old_values = table.sends_old_values,
                                 .follows_sources = !plan_.nodes[table.node].followed_sources.empty()});
  }

  [[nodiscard]] processors::TableOutput output_of(TableId id) const {
    const LogicalTable& table = plan_.tables[id];
    processors::TableOutput output{.sends_old_values = table.sends_old_values};
    if (!table.store.empty()) output.store = store(table.store);
    if (table.lifetime.history) output.history = history_of(table);
    output.has_versions =
        table.versions_from || (!table.parents.empty() && plan_.tables[table.parents.front()].versions_from);
    return output;
  }

  // A table without a store is looked up by running its step on its parents' rows.
  [[nodiscard]] processors::TableView view_of(TableId id, Rows rows = Rows::kLatest) const {
    const LogicalTable& table = plan_.tables[id];
    if (!table.store.empty()) return stored_view_of(table, rows);
    const processors::TableView view = computed_view_of(table, rows);
    return needs_own_key_type(table) ? processors::by_own_key_type(view, table.key_format) : view;
  }

  [[nodiscard]] processors::TableView stored_view_of(const LogicalTable& table, Rows rows) const {
    const processors::TableView view = rows == Rows::kAsOf && table.lifetime.history
                                           ? processors::as_of_view(store(table.store), history_of(table))
                                           : processors::stored_view(store(table.store));
    return rows != Rows::kLatest && table.lifetime.ttl ? processors::unexpired_view(view, *table.lifetime.ttl) : view;
  }

  // Whether its step's expressions could tell that a key came from another flow, where 42 may stand for "42".
  [[nodiscard]] bool needs_own_key_type(const LogicalTable& table) const {
    const auto reads_key = [](const Cel& cel) { return cel.expression.reads("key"); };
    return !table.has_made_keys && std::ranges::any_of(expressions_of(plan_.nodes[table.node].step), reads_key);
  }

  [[nodiscard]] processors::TableView computed_view_of(const LogicalTable& table, Rows rows) const {
    const Node& node = plan_.nodes[table.node];
    if (const auto* join = node.as<steps::TableJoin>()) {
      // As in Kafka Streams, a join's result has no versions but those of its own store.
      return processors::joined_view(join_of(*join, std::min(rows, Rows::kUnexpired)));
    }
    processors::TableView parent = view_of(table.parents.at(0), rows);
    if (const auto* filter = node.as<steps::TableFilter>()) {
      return processors::filtered_view(std::move(parent), filter->keep);
    }
    if (const auto* map = node.as<steps::TableMapValues>()) return processors::mapped_view(std::move(parent), map->map);
    return processors::suppressed_view(std::move(parent), table.windows,
                                       store(std::get<steps::Suppress>(node.step).buffer));
  }

  [[nodiscard]] processors::TableJoin join_of(const steps::TableJoin& step, Rows rows = Rows::kLatest) const {
    const LogicalTable& table = plan_.tables[step.table];
    processors::TableJoin join{step.type, view_of(table.parents.front(), rows), view_of(table.parents.back(), rows),
                               step.joiner};
    const auto has_made_keys = [this](TableId side) { return plan_.tables[side].has_made_keys; };
    if (!table.has_made_keys && std::ranges::any_of(table.parents, has_made_keys)) join.key_type = table.key_format;
    if (step.diamond) {
      join.diamond = {table.key_format, step.diamond->left_is_suppressed, step.diamond->right_is_suppressed};
    }
    return join;
  }

  [[nodiscard]] processors::ForeignKeyJoin join_of(const steps::ForeignKeyJoin& join) const {
    return {.type = join.type,
            .foreign_key = join.foreign_key,
            .joiner = join.joiner,
            .left = view_of(join.left),
            .right = view_of(join.right),
            .left_key_format = plan_.tables[join.left].key_format,
            .subscriptions = store(join.subscriptions)};
  }

  const LogicalPlan& plan_;
};

}  // namespace

LoweredPlan lower(const LogicalPlan& plan) {
  LoweredPlan lowered{plan};
  for (const Node& node : plan.nodes) lowered.make_processor.push_back(std::visit(Lowering(plan), node.step));
  for (const auto& [id, fill] : fills_of(plan)) {
    lowered.make_processor[id] = Lowering(plan).filled(std::move(lowered.make_processor[id]), fill);
  }
  return lowered;
}

}  // namespace millrace::topology
