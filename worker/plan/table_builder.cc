// The builder's steps on tables, and the aggregations that make them.
#include "worker/plan/builder.h"
#include "worker/plan/builder_state.h"
#include "worker/plan/fields.h"
#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

// The group's records as its aggregation sees them.
StreamInfo keyed_records(const GroupInfo& group, const StoreOptions& store) {
  if (group.of_table) return group.stream;
  if (!group.grouping || !*group.keying) {
    *group.keying = keyed_as_wanted(group.at, group.stream, Keying(store.key_format)).keying;
  }
  StreamInfo keyed = group.stream;
  keyed.keying = **group.keying;
  keyed.rekeyed = false;
  return keyed;
}

steps::Aggregate::Input input_of(const GroupInfo& group) {
  using Input = steps::Aggregate::Input;
  if (group.of_table) return Input::kGroupedTable;
  return group.stream.windows && !group.new_windows ? Input::kWindowedStream : Input::kStream;
}

// Gives the aggregate at `node` what its fields need, if it has any.
void provide_for_fields(BuilderState& state, NodeId node, const GroupInfo& group, StoreOptions options,
                        const Keying& keying) {
  auto& step = std::get<steps::Aggregate>(state.node(node).step);
  const auto* fields = std::get_if<Fields>(&step.function);
  if (fields == nullptr) return;
  check_fields(state.node(node).at, *fields);
  for (const Field& field : *fields) {
    const FieldMemory memory = memory_of(field.kind, group.of_table);
    if (has_rows(memory)) step.values_store = values_store_name(options.name);
    if (memory == FieldMemory::kOrdered)
      std::get<steps::GroupTable>(state.node(group.stream.node).step).identifies_rows = true;
  }
  if (step.values_store.empty()) return;
  options.lifetime = {};
  state.add_store(node, step.values_store, options, keying,
                  [input = step.input, windows = step.windows](const std::string& name, const serde::FormatPtr&) {
                    return values_store(name, input, windows);
                  });
}

}  // namespace

Grouped::Grouped(BuilderState* state, GroupInfo info)
    : state_(state), info_(std::make_shared<GroupInfo>(std::move(info))) {}

Grouped Grouped::window(const Origin& at, const Windows& windows, std::optional<Sink> late) const {
  if (info_->of_table) throw BuildError(at, "a table cannot be windowed", "turn it into a stream first");
  if (info_->new_windows) throw BuildError(at, "follows another window", "aggregate between the two");
  if (const std::optional<std::string> problem = check_windows(windows)) {
    const std::size_t cut = problem->rfind("; ");
    throw BuildError(at, problem->substr(0, cut),
                     cut == std::string::npos ? "change the window" : problem->substr(cut + 2));
  }
  GroupInfo windowed = *info_;
  windowed.new_windows = windows;
  windowed.late = std::move(late);
  windowed.window_at = at;
  return {state_, std::move(windowed)};
}

Table Grouped::count(const Origin& at, StoreOptions store) const {
  if (!store.value_format) store.value_format = serde::long_format();
  return aggregate(at, Count{}, store);
}

Table Grouped::aggregate(const Origin& at, AggregateFunction function, const StoreOptions& store) const {
  StoreOptions options = store;
  options.name = name_for(at, store.name);
  StreamInfo input = keyed_records(*info_, options);
  input.windows = windows();
  if (info_->new_windows) input.mixed_windows = false;
  const TableId table = state_->add_table(
      at, steps::Aggregate{state_->next_table(), input_of(*info_), std::move(function), windows()}, input, {}, options);
  const NodeId node = state_->table(table).node;
  provide_for_fields(*state_, node, *info_, options, input.keying);
  const std::string& topic = info_->grouping ? info_->at.name : options.name;
  state_->add_keyed_input(node, {.at = info_->at, .name = topic, .grouping = info_->grouping}, input.keying);
  if (info_->late) {
    const NodeId late = state_->add_sink(info_->window_at, *info_->late, std::nullopt);
    state_->node(node).late = late;
  }
  return {state_, table};
}

bool Grouped::of_table() const { return info_->of_table; }

bool Grouped::opens_windows() const { return info_->new_windows.has_value(); }

std::optional<Windows> Grouped::windows() const {
  return info_->new_windows ? info_->new_windows : info_->stream.windows;
}

Table Table::filter(const Origin& at, Predicate keep, const StoreOptions& store) const {
  const TableId table = state_->add_table(at, steps::TableFilter{state_->next_table(), std::move(keep)},
                                          state_->changes_of(id_), {id_}, store);
  state_->table(table).sends_old_values = state_->send_old_values(id_, false);
  return {state_, table};
}

Table Table::map_values(const Origin& at, Function map, const StoreOptions& store) const {
  return {state_, state_->add_table(at, steps::TableMapValues{state_->next_table(), std::move(map)},
                                    state_->changes_of(id_), {id_}, store)};
}

Stream Table::to_stream(const Origin& at) const {
  return Stream(state_, state_->changes_of(id_))
      .then({.flow = at.flow, .kind = "toStream", .rank = at.rank}, steps::ToStream{});
}

Grouped Table::group_by(const Origin& at, Function key, Function value, serde::FormatPtr key_format) const {
  StreamInfo stream = state_->changes_of(id_);
  stream.keying = Keying(std::move(key_format));
  stream.has_made_keys = true;
  stream.node = state_->add_child(stream.node, at,
                                  steps::GroupTable{.key = std::move(key), .value = std::move(value), .table = id_});
  state_->set_group_keying(stream.node, stream.keying);
  state_->send_old_values(id_, true);
  return {state_, state_->group(at, stream, /*of_table=*/true)};
}

Table Table::suppress(const Origin& at, steps::Suppress step, const StoreOptions& store) const {
  if (state_->table(id_).versions_from) {
    throw BuildError(at, "a table with `history` cannot be suppressed, since that would skip versions",
                     "remove the `history`, or put `toStream: {}` and `toTable: {}` before the suppression");
  }
  state_->send_old_values(id_, true);
  step.table = state_->next_table();
  step.buffer = name_for(at, store.name);
  const StreamInfo changes = state_->changes_of(id_);
  const TableId table = state_->add_table(at, step, changes, {id_}, store);
  state_->add_store(state_->table(table).node, step.buffer, store, changes.keying, buffer_store);
  return {state_, table};
}

Table Table::suppress_until_window_closes(const Origin& at, const StoreOptions& store) const {
  if (!windows()) throw BuildError(at, "the table has no windows to wait for", "add a window, or use a time limit");
  // An aggregate never changes a hopping window that has closed. A closed session can still be merged into another.
  const bool of_aggregate = state_->node(state_->table(id_).node).is<steps::Aggregate>();
  return suppress(at, {.windows_stay_closed = of_aggregate && windows()->kind == WindowKind::kHopping}, store);
}

Table Table::suppress_for(const Origin& at, Millis time_limit, const StoreOptions& store) const {
  if (time_limit < 0) throw BuildError(at, "the time limit is negative", "use a duration of 0 or more");
  return suppress(at, {.time_limit = time_limit}, store);
}

Table Table::join(const Origin& at, const Table& other, JoinType type, Joiner joiner, const StoreOptions& store) const {
  StreamInfo left = state_->changes_of(id_);
  const StreamInfo right = state_->changes_of(other.id_);
  require_same_keys(at, left.keying, right.keying);
  left.has_made_keys = left.has_made_keys && right.has_made_keys;
  require_same_windows(at, left.windows, right.windows);
  if (type != JoinType::kInner) state_->send_old_values(id_, true);
  if (type == JoinType::kOuter) state_->send_old_values(other.id_, true);

  const TableId table = state_->add_table(at, steps::TableJoin{state_->next_table(), type, std::move(joiner)}, left,
                                          {id_, other.id_}, store);
  const NodeId node = state_->table(table).node;
  state_->connect(right.node, node, 1);
  for (const TableId side : {id_, other.id_}) state_->read_table(node, side);
  return {state_, table};
}

Table Table::join_by_foreign_key(const Origin& at, const Table& other, JoinType type, Function foreign_key,
                                 Joiner joiner, const StoreOptions& store, Partitioner partitioner) const {
  if (type == JoinType::kOuter) throw BuildError(at, "a join by foreign key cannot be outer", "use inner or left");
  if (windows() || other.windows()) {
    throw BuildError(at, "windowed tables cannot be joined by foreign key", "re-key their records into a plain table");
  }
  state_->send_old_values(other.id_, true);
  state_->send_old_values(id_, true);
  const StreamInfo left = state_->changes_of(id_);
  const StreamInfo right = state_->changes_of(other.id_);
  const std::string name = name_for(at, store.name);
  const steps::ForeignKeyJoin join{type,      std::move(foreign_key), std::move(joiner), id_,
                                   other.id_, name + "-subscriptions"};

  const NodeId subscribe = state_->add_child(left.node, at, steps::ForeignKeySubscribe{join});

  const NodeId respond = state_->add_child(subscribe, at, steps::ForeignKeyRespond{join});
  state_->add_keyed_input(respond, {.at = at, .name = name + "-subscription", .partitioner = std::move(partitioner)},
                          right.keying);
  state_->connect(right.node, respond, 1);
  StoreOptions of_subscriptions = store;
  of_subscriptions.lifetime = {};  // That is the result's.
  state_->add_store(respond, join.subscriptions, of_subscriptions, right.keying, buffer_store);
  state_->read_table(respond, other.id_);

  const NodeId resolve = state_->add_child(respond, at, steps::ForeignKeyResolve{join});
  state_->add_keyed_input(resolve, {.at = at, .name = name + "-response"}, left.keying);
  if (type == JoinType::kInner) state_->connect(left.node, resolve, 1);
  state_->read_table(resolve, id_);

  const StreamInfo results{.node = resolve, .keying = left.keying, .has_made_keys = left.has_made_keys};
  return {state_, state_->add_table(at, steps::TableSource{state_->next_table()}, results, {}, store)};
}

std::optional<Windows> Table::windows() const { return state_->table(id_).windows; }

}  // namespace millrace::topology
