// The builder's sources, and its steps on streams.
#include "worker/plan/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <variant>

#include "common/base/units.h"
#include "worker/plan/builder_state.h"
#include "worker/plan/change_header.h"
#include "worker/plan/graph.h"
#include "worker/plan/names.h"
#include "worker/plan/traits.h"

namespace millrace::topology {
namespace {

// Adds `step` after `stream`, and returns the type of its records.
StreamInfo append(BuilderState& state, const StreamInfo& stream, const Origin& at, steps::Any step) {
  StreamInfo next = traits_of(step).changes_key ? StreamInfo{.rekeyed = true, .has_made_keys = true} : stream;
  next.node = state.add_child(stream.node, at, std::move(step));
  return next;
}

bool may_have_windows(const StreamInfo& stream) { return stream.windows || stream.mixed_windows; }

void check_header_names(const Origin& at, const steps::EditHeaders& edit) {
  if (std::ranges::count(edit.remove, kChangeHeader) > 0 ||
      std::ranges::count(edit.set, kChangeHeader, &steps::EditHeaders::Setting::name) > 0) {
    throw BuildError(at, fmt::format("the header {} is Millrace's own, and reaches no topic of yours", kChangeHeader),
                     "leave it out");
  }
}

void refuse_outer(const Origin& at, JoinType type, std::string_view what) {
  if (type == JoinType::kOuter) throw BuildError(at, fmt::format("{} cannot be outer", what), "use inner or left");
}

}  // namespace

Builder::Builder() : state_(std::make_unique<BuilderState>()) {}
Builder::~Builder() = default;

Stream Builder::stream(const Origin& at, Source source) {
  return {state_.get(), state_->add_source(at, std::move(source), false)};
}

Table Builder::table(const Origin& at, Source source, const StoreOptions& store) {
  StoreOptions options = store;
  if (!options.value_format) options.value_format = source.value_format;
  const StreamInfo updates = state_->add_source(at, std::move(source), true);
  return {state_.get(),
          state_->add_table(at, steps::TableSource{state_->next_table()}, updates, {}, std::move(options))};
}

GlobalTableHandle Builder::global_table(const Origin& at, Source source, const StoreOptions& store) {
  return GlobalTableHandle(state_->add_global(at, std::move(source), store));
}

LogicalPlan Builder::logical_plan(AppOptions options) const { return state_->finish(std::move(options)); }

std::shared_ptr<const Graph> Builder::build(AppOptions options) const {
  return std::make_shared<const Graph>(logical_plan(std::move(options)));
}

Stream::Stream(BuilderState* state, StreamInfo info)
    : state_(state), info_(std::make_shared<StreamInfo>(std::move(info))) {}

Stream Stream::then(const Origin& at, steps::Any step) const {
  if (const auto* edit = std::get_if<steps::EditHeaders>(&step)) check_header_names(at, *edit);
  return {state_, append(*state_, *info_, at, std::move(step))};
}

std::vector<Stream> Stream::branch(const Origin& at, std::vector<Predicate> conditions) const {
  const std::size_t count = conditions.size();
  const Stream fork = then(at, steps::Branch{std::move(conditions)});
  std::vector<Stream> streams;
  for (std::size_t index = 0; index < count; ++index) {
    const Origin start{.flow = at.flow, .kind = fmt::format("{} {}", at.kind, index + 1), .rank = at.rank};
    streams.push_back(fork.then(start, steps::BranchStart{}));
  }
  return streams;
}

Stream Stream::merge(const Origin& at, const std::vector<Stream>& others) const {
  StreamInfo merged = *info_;
  steps::Merge step;
  for (const Stream& stream : others) {
    const StreamInfo& other = *stream.info_;
    if (other.mixed_windows || !same_windows(merged.windows, other.windows)) {
      merged.windows.reset();
      merged.mixed_windows = true;
    }
    merged.has_made_keys = merged.has_made_keys || other.has_made_keys;
    const bool rekeyed = merged.rekeyed || other.rekeyed;
    if (!rekeyed && merged.keying.unify(other.keying)) continue;
    if (!rekeyed) step.mixes_key_formats = true;
    merged.rekeyed = true;
    merged.has_made_keys = true;
    merged.keying = Keying();
  }
  merged.node = state_->add_child(info_->node, at, step);
  for (const Stream& other : others) state_->connect(other.info_->node, merged.node);
  return {state_, merged};
}

Stream Stream::repartition(const Origin& at, std::optional<int> partitions, Partitioner partitioner) const {
  if (partitions && *partitions < 1) throw BuildError(at, "asks for no partitions", "ask for at least 1");
  StreamInfo next = append(*state_, *info_, at, steps::Repartition{partitions, std::move(partitioner)});
  next.keying = Keying(info_->keying.fixed());
  next.rekeyed = false;
  state_->add_keyed_input(next.node, {.at = at, .name = name_for(at)}, next.keying);
  return {state_, next};
}

Stream Stream::dedupe(const Origin& at, Function id, Millis within, const StoreOptions& store) const {
  if (within < 0) throw BuildError(at, "the time to remember an id is negative", "use a duration of 0 or more");
  const std::string name = name_for(at, store.name);
  const StreamInfo keyed = keyed_as_wanted(at, *info_, Keying(store.key_format));
  const StreamInfo next = append(*state_, keyed, at, steps::Dedupe{std::move(id), within, name});
  state_->add_keyed_input(next.node, {.at = at, .name = name}, keyed.keying);
  state_->add_store(
      next.node, name, store, keyed.keying,
      [within](const std::string& ids, const serde::FormatPtr& keys) { return dedupe_store(ids, keys, within); });
  return {state_, next};
}

Stream Stream::process(const Origin& at, UserStep step) const {
  std::vector<std::string> stores = std::move(step.stores);
  for (const StoreSpec& store : step.own_stores) {
    state_->add_user_store(at, store);
    stores.push_back(store.definition.name);
  }
  std::sort(stores.begin(), stores.end());
  stores.erase(std::unique(stores.begin(), stores.end()), stores.end());
  const StreamInfo next = append(*state_, *info_, at, steps::Process{std::move(step.make), step.keeps_key});
  state_->node(next.node).stores = std::move(stores);
  return {state_, next};
}

void Stream::to(const Origin& at, Sink sink) const {
  state_->connect(info_->node, state_->add_sink(at, std::move(sink), info_->windows));
}

Table Stream::to_table(const Origin& at, const StoreOptions& store) const {
  const StreamInfo keyed = keyed_as_wanted(at, *info_, Keying(store.key_format));
  const steps::TableSource step{.table = state_->next_table(), .needs_order = true};
  const TableId table = state_->add_table(at, step, keyed, {}, store);
  state_->add_keyed_input(state_->table(table).node, {.at = at, .name = name_for(at, store.name)}, keyed.keying);
  return {state_, table};
}

Grouped Stream::group_by_key(const Origin& at) const { return {state_, state_->group(at, *info_, /*of_table=*/false)}; }

Grouped Stream::group_by(const Origin& at, Function key, serde::FormatPtr key_format) const {
  return then(at, steps::Map{.key = std::move(key)}).keyed_as(std::move(key_format)).group_by_key(at);
}

Stream Stream::join(const Origin& at, const Stream& other, JoinType type, const JoinWindow& window, Joiner joiner,
                    const StoreOptions& store) const {
  if (window.before < 0 || window.after < 0 || window.grace < 0) {
    throw BuildError(at, "the join's window or grace is negative", "use durations of 0 or more");
  }
  const Keying keying(store.key_format);
  for (const StreamInfo* side : {info_.get(), other.info_.get()}) {
    if (!side->rekeyed) require_same_keys(at, side->keying, keying);
  }
  const StreamInfo left = state_->keyed_for_join(at, *info_, keying);
  const StreamInfo right = state_->keyed_for_join(at, *other.info_, keying);
  const std::string name = name_for(at, store.name);
  const steps::StreamJoin step{type, window, std::move(joiner), name + "-left", name + "-right", name + "-pending"};
  StreamInfo joined = append(*state_, left, at, step);
  state_->connect(right.node, joined.node, 1);
  state_->add_keyed_input(joined.node, {.port = 0, .at = at, .name = step.left_store}, left.keying);
  state_->add_keyed_input(joined.node, {.port = 1, .at = at, .name = step.right_store}, right.keying);

  const serde::FormatPtr values = store.value_format ? store.value_format : serde::exact_format();
  const auto side_store = [values, window](const std::string& side, const serde::FormatPtr& keys) {
    return join_side_store(side, keys, values, window);
  };
  state_->add_store(joined.node, step.left_store, store, keying, side_store);
  state_->add_store(joined.node, step.right_store, store, keying, side_store);
  state_->add_store(joined.node, step.pending_store, store, keying, buffer_store);
  joined.mixed_windows = may_have_windows(left) || may_have_windows(right);
  joined.windows.reset();
  return {state_, joined};
}

Stream Stream::join(const Origin& at, const Table& table, JoinType type, Joiner joiner) const {
  refuse_outer(at, type, "a join of a stream with a table");
  const StreamInfo rows = state_->changes_of(table.id_);
  if (rows.windows) require_same_windows(at, info_->windows, rows.windows);
  const bool ignores_window = may_have_windows(*info_) && !rows.windows;
  const StreamInfo left = state_->keyed_for_join(at, *info_, rows.keying);
  const StreamInfo joined =
      append(*state_, left, at, steps::StreamTableJoin{type, table.id_, std::move(joiner), ignores_window});
  state_->add_keyed_input(joined.node, {.at = at, .name = name_for(at)}, left.keying);
  state_->read_table(joined.node, table.id_);
  return {state_, joined};
}

Stream Stream::join(const Origin& at, const Table& table, JoinType type, Millis grace, Joiner joiner,
                    const StoreOptions& store) const {
  const std::optional<TableId> versioned = state_->table(table.id_).versions_from;
  if (!versioned) {
    throw BuildError(at, "its `grace` waits for late versions, but the table keeps none",
                     "give the table's store a `history`, or remove the grace");
  }
  const Millis history = state_->table(*versioned).lifetime.history.value();
  if (grace < 0) throw BuildError(at, "its `grace` is negative", "use a duration of 0 or more");
  if (grace > history) {
    throw BuildError(
        at, fmt::format("its `grace` is longer than the table's `history` of {}", spec::format_duration(history)),
        "shorten the grace, or lengthen the history");
  }
  Stream joined = join(at, table, type, std::move(joiner));
  const NodeId node = joined.info_->node;
  auto& step = std::get<steps::StreamTableJoin>(state_->node(node).step);
  step.grace = grace;
  step.buffer = name_for(at, store.name) + "-grace";
  state_->add_store(node, step.buffer, store, joined.info_->keying, buffer_store);
  return joined;
}

Stream Stream::join(const Origin& at, const GlobalTableHandle& table, JoinType type, Function key,
                    Joiner joiner) const {
  refuse_outer(at, type, "a join with a global table");
  const StreamInfo joined =
      append(*state_, *info_, at, steps::GlobalTableJoin{type, table.store_, std::move(key), std::move(joiner)});
  state_->node(joined.node).stores.push_back(table.store_);
  return {state_, joined};
}

Stream Stream::keyed_as(serde::FormatPtr key_format) const {
  StreamInfo next = *info_;
  if (next.rekeyed) next.keying = Keying(std::move(key_format));
  return {state_, next};
}

std::optional<Windows> Stream::windows() const { return info_->windows; }

}  // namespace millrace::topology
