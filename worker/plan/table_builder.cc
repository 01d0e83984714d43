// The builder's steps on tables, and the aggregations that make them.
#include <algorithm>

#include "worker/plan/builder.h"
#include "worker/plan/draft.h"
#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

using processors::JoinType;
using processors::Step;

// Adds `table` after the node that its `changes` name. `make` runs when the graph is built.
TableInfo& add_table_step(Draft& draft, TableInfo table, std::function<Step(const TableInfo&)> make) {
  const auto added = std::make_shared<const TableInfo*>();
  table.changes.node =
      draft.add_step(table.at, table.changes.node, [added, make = std::move(make)] { return make(**added); });
  TableInfo& kept = draft.add_table(std::move(table));
  *added = &kept;
  return kept;
}

TableInfo child_of(TableInfo* parent, TableKind kind, const Origin& at, const StoreOptions& store) {
  return {.kind = kind, .at = at, .changes = parent->changes, .parents = {parent}, .options = store};
}

TableInfo& add_suppression(Draft& draft, TableInfo* parent, const Origin& at, const StoreOptions& store, TimeUse use,
                           std::function<Step(processors::StoreSpec)> make) {
  draft.send_old_values(*parent, true);
  const std::string buffer = name_for(at, store.name);
  TableInfo& table =
      add_table_step(draft, child_of(parent, TableKind::kSuppressed, at, store),
                     [&draft, make = std::move(make), buffer](const TableInfo&) { return make(draft.store(buffer)); });
  table.buffer = buffer;
  draft.node(table.changes.node).timing = {.use = use, .holds_results = true};
  table.derived_view = [&draft, parent, buffer] {
    return processors::suppressed_view(draft.view_of(*parent), parent->changes.windows, draft.store(buffer));
  };
  draft.add_store(table.changes.node, buffer, store, [buffer, keying = parent->changes.keying] {
    return processors::buffer_store(buffer, keying.format());
  });
  return table;
}

// The group's records, in the partitions of their keys.
StreamInfo gathered(Draft& draft, const GroupInfo& group, const StoreOptions& store) {
  const Keying keying(store.key_format);
  const bool shared = !group.at.name.empty();
  if (shared && *group.repartitioned) return **group.repartitioned;
  const std::string& name = shared ? group.at.name : store.name;
  *group.repartitioned =
      group.of_table ? draft.repartition(group.at, group.stream,
                                         {.name = name, .keying = group.stream.keying, .drops_null_keys = false})
                     : draft.partitioned_by_key(group.at, group.stream, name, keying);
  return **group.repartitioned;
}

bool reads_through_suppression(const TableInfo* table) {
  return table->kind == TableKind::kSuppressed ||
         (table->store.empty() && std::ranges::any_of(table->parents, reads_through_suppression));
}

std::optional<processors::TableJoin::Diamond> diamond_of(const TableInfo* left, const TableInfo* right) {
  const auto feeds_right = [right](std::size_t source) { return right->changes.sources.contains(source); };
  if (std::ranges::none_of(left->changes.sources, feeds_right)) return std::nullopt;
  return {{left->changes.keying.format(), reads_through_suppression(left), reads_through_suppression(right)}};
}

}  // namespace

Grouped Grouped::window(const Origin& at, const processors::Windows& windows, std::optional<Sink> late) const {
  if (info_->of_table) throw BuildError(at, "a table cannot be windowed", "turn it into a stream first");
  if (info_->new_windows) throw BuildError(at, "follows another window", "aggregate between the two");
  if (const std::optional<std::string> problem = processors::check_windows(windows)) {
    const std::size_t cut = problem->rfind("; ");
    throw BuildError(at, problem->substr(0, cut),
                     cut == std::string::npos ? "change the window" : problem->substr(cut + 2));
  }
  auto windowed = std::make_shared<GroupInfo>(*info_);
  windowed->new_windows = windows;
  windowed->late = std::move(late);
  windowed->window_at = at;
  return {draft_, std::move(windowed)};
}

Table Grouped::count(const Origin& at, StoreOptions store) const {
  if (!store.value_format) store.value_format = serde::long_format();
  const Table counts = aggregate(at, processors::counting(), store);
  draft_->node(counts.info_->changes.node).validates = false;  // It never looks into a value.
  // A grouping with a name shares its topic with other aggregations.
  if (info_->stream.rekeyed && info_->at.name.empty() && !info_->of_table && !windows() &&
      !info_->stream.mixed_windows) {
    draft_->node((*info_->repartitioned)->node).only_counted = true;
  }
  return counts;
}

Table Grouped::aggregate(const Origin& at, processors::AggregationPtr aggregation, const StoreOptions& store) const {
  TableInfo draft_table{.kind = TableKind::kAggregate, .at = at, .options = store};
  draft_table.options.name = name_for(at, store.name);
  draft_table.changes = gathered(*draft_, *info_, draft_table.options);
  draft_table.changes.windows = windows();
  if (info_->new_windows) draft_table.changes.mixed_windows = false;
  // Records that already have windows stay in them, as a table's do.
  const bool keeps_windows = info_->stream.windows && !info_->new_windows;
  const auto make_step = info_->of_table ? processors::aggregate_table
                         : keeps_windows ? processors::aggregate_windowed_stream
                                         : processors::aggregate_stream;
  TableInfo& table =
      add_table_step(*draft_, std::move(draft_table),
                     [draft = draft_, aggregation = std::move(aggregation), make_step](const TableInfo& made) {
                       const processors::Aggregate aggregate{aggregation, draft->store(made.store),
                                                             made.changes.windows, made.sends_old_values};
                       return make_step(aggregate);
                     });
  draft_->node(table.changes.node).on_stream = !info_->of_table;
  if (windows()) draft_->node(table.changes.node).timing.use = TimeUse::kClosing;
  if (info_->late) {
    const std::size_t late = draft_->add_sink(info_->window_at, *info_->late, std::nullopt);
    draft_->node(table.changes.node).late = late;
  }
  return {draft_, &table};
}

bool Grouped::of_table() const { return info_->of_table; }

bool Grouped::opens_windows() const { return info_->new_windows.has_value(); }

std::optional<processors::Windows> Grouped::windows() const {
  return info_->new_windows ? info_->new_windows : info_->stream.windows;
}

Table Table::filter(const Origin& at, processors::Predicate keep, const StoreOptions& store) const {
  TableInfo& table = add_table_step(
      *draft_, child_of(info_, TableKind::kRowByRow, at, store),
      [draft = draft_, keep](const TableInfo& made) { return processors::table_filter(keep, draft->output_of(made)); });
  table.sends_old_values = draft_->send_old_values(*info_, false);
  table.derived_view = [draft = draft_, parent = info_, keep = std::move(keep)] {
    return processors::filtered_view(draft->view_of(*parent), keep);
  };
  return {draft_, &table};
}

Table Table::map_values(const Origin& at, processors::Function map, const StoreOptions& store) const {
  TableInfo& table = add_table_step(*draft_, child_of(info_, TableKind::kRowByRow, at, store),
                                    [draft = draft_, map](const TableInfo& made) {
                                      return processors::table_map_values(map, draft->output_of(made));
                                    });
  table.derived_view = [draft = draft_, parent = info_, map = std::move(map)] {
    return processors::mapped_view(draft->view_of(*parent), map);
  };
  return {draft_, &table};
}

Stream Table::to_stream(const Origin& at) const {
  StreamInfo stream = info_->changes;
  stream.node =
      draft_->add_step({.flow = at.flow, .kind = "toStream", .rank = at.rank}, stream.node, processors::to_stream);
  draft_->node(stream.node).on_stream = true;
  return {draft_, stream};
}

Grouped Table::group_by(const Origin& at, processors::Function key, processors::Function value,
                        serde::FormatPtr key_format) const {
  StreamInfo stream = info_->changes;
  stream.keying = Keying(std::move(key_format));
  stream.node =
      draft_->add_step(at, stream.node, [key = std::move(key), value = std::move(value), keying = stream.keying] {
        return processors::table_group_by(key, value, keying.format());
      });
  draft_->send_old_values(*info_, true);
  return {draft_, std::make_shared<GroupInfo>(GroupInfo{.at = at, .stream = stream, .of_table = true})};
}

Table Table::suppress_until_window_closes(const Origin& at, const StoreOptions& store) const {
  if (!windows()) throw BuildError(at, "the table has no windows to wait for", "add a window, or use a time limit");
  // An aggregate never changes a hopping window that has closed. A closed session can still be merged into another.
  const bool is_final = info_->kind == TableKind::kAggregate && windows()->kind == processors::WindowKind::kHopping;
  const auto make = [closing = *windows(), is_final](processors::StoreSpec buffer) {
    Step step = processors::suppress_until_window_closes(closing, std::move(buffer));
    step.awaits_last_update = is_final;
    return step;
  };
  return {draft_, &add_suppression(*draft_, info_, at, store, TimeUse::kClosing, make)};
}

Table Table::suppress_for(const Origin& at, Millis time_limit, const StoreOptions& store) const {
  if (time_limit < 0) throw BuildError(at, "the time limit is negative", "use a duration of 0 or more");
  return {draft_, &add_suppression(*draft_, info_, at, store, TimeUse::kOrder,
                                   [time_limit, kept = windows()](processors::StoreSpec buffer) {
                                     return processors::suppress_for(time_limit, kept, std::move(buffer));
                                   })};
}

Table Table::join(const Origin& at, const Table& other, JoinType type, processors::Joiner joiner,
                  const StoreOptions& store) const {
  TableInfo* left = info_;
  TableInfo* right = other.info_;
  require_same_keys(at, left->changes.keying, right->changes.keying);
  require_same_windows(at, windows(), other.windows());
  if (type != JoinType::kInner) draft_->send_old_values(*left, true);
  if (type == JoinType::kOuter) draft_->send_old_values(*right, true);

  const auto join = [draft = draft_, type, left, right, joiner = std::move(joiner)] {
    return processors::TableJoin{type, draft->view_of(*left), draft->view_of(*right), joiner, diamond_of(left, right)};
  };
  TableInfo draft_table = child_of(left, TableKind::kJoin, at, store);
  draft_table.parents.push_back(right);
  draft_table.changes.sources = sources_of(left->changes, right->changes);
  draft_table.derived_view = [join] { return processors::joined_view(join()); };
  TableInfo& table = add_table_step(*draft_, std::move(draft_table), [draft = draft_, join](const TableInfo& made) {
    return processors::join_tables(join(), draft->output_of(made));
  });
  draft_->connect(right->changes.node, table.changes.node, true);
  draft_->node(table.changes.node).timing = {.use = TimeUse::kOrder, .joins_tables = true};
  for (TableInfo* side : table.parents) draft_->read_table(table.changes.node, *side);
  draft_->copartition(table.changes.sources);
  return {draft_, &table};
}

Table Table::join_by_foreign_key(const Origin& at, const Table& other, JoinType type, processors::Function foreign_key,
                                 processors::Joiner joiner, const StoreOptions& store) const {
  if (type == JoinType::kOuter) throw BuildError(at, "a join by foreign key cannot be outer", "use inner or left");
  if (windows() || other.windows()) {
    throw BuildError(at, "windowed tables cannot be joined by foreign key", "re-key their records into a plain table");
  }
  TableInfo* left = info_;
  TableInfo* right = other.info_;
  draft_->send_old_values(*right, true);
  draft_->send_old_values(*left, true);
  const std::string name = name_for(at, store.name);
  const std::string subscriptions = name + "-subscriptions";
  const auto step = [&, draft = draft_](Step (*make)(processors::ForeignKeyJoin)) {
    return [=] {
      return make({type, foreign_key, joiner, draft->view_of(*left), draft->view_of(*right),
                   left->changes.keying.format(), draft->store(subscriptions)});
    };
  };
  const auto through = [&](std::size_t node, const char* suffix, const TableInfo& towards) {
    StreamInfo arrived = draft_->repartition(
        at, {.node = node}, {.name = name + suffix, .keying = towards.changes.keying, .drops_null_keys = false});
    arrived.sources = sources_of(arrived, towards.changes);
    draft_->copartition(arrived.sources);
    return arrived;
  };

  const std::size_t subscribe = draft_->add_step(at, left->changes.node, step(processors::foreign_key_subscribe));
  const std::size_t respond =
      draft_->add_step(at, through(subscribe, "-subscription", *right).node, step(processors::foreign_key_respond));
  draft_->connect(right->changes.node, respond, true);
  draft_->add_store(respond, subscriptions, store, [subscriptions, keying = right->changes.keying] {
    return processors::subscription_store(subscriptions, keying.format());
  });
  draft_->read_table(respond, *right);

  StreamInfo resolved = through(respond, "-response", *left);
  resolved.node = draft_->add_step(at, resolved.node, step(processors::foreign_key_resolve));
  draft_->read_table(resolved.node, *left);
  if (type == JoinType::kInner) draft_->connect(left->changes.node, resolved.node, true);
  draft_->node(resolved.node).timing = {.joins_tables = type == JoinType::kInner, .only_notes_right = true};
  return {draft_, &draft_->add_table_source(at, resolved, store)};
}

std::optional<processors::Windows> Table::windows() const { return info_->changes.windows; }

}  // namespace millrace::topology
