#include "worker/plan/builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/plan/draft.h"
#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

using processors::JoinType;

StreamInfo then(Draft& draft, const StreamInfo& stream, const Origin& at, Draft::MakeStep make) {
  StreamInfo next = stream;
  next.node = draft.add_step(at, stream.node, std::move(make));
  draft.node(next.node).on_stream = true;
  return next;
}

StreamInfo then(Draft& draft, const StreamInfo& stream, const Origin& at, processors::Step step) {
  return then(draft, stream, at, [step = std::move(step)] { return step; });
}

StreamInfo with_new_key(StreamInfo stream) {
  stream.rekeyed = true;
  stream.keying = Keying();
  stream.windows.reset();
  stream.mixed_windows = false;
  return stream;
}

// What holds for the records of both streams together.
StreamInfo mixed(StreamInfo one, const StreamInfo& other) {
  one.sources = sources_of(one, other);
  if (other.mixed_windows || !same_windows(one.windows, other.windows)) {
    one.windows.reset();
    one.mixed_windows = true;
  }
  if (one.rekeyed || other.rekeyed || !one.keying.unify(other.keying)) {
    one.rekeyed = true;
    one.keying = Keying();
  }
  return one;
}

bool may_have_windows(const StreamInfo& stream) { return stream.windows || stream.mixed_windows; }

// Lets a windowed record find its key's row in a table that has no windows.
processors::TableView by_plain_key(processors::TableView table) {
  class Reader final : public processors::TableReader {
   public:
    explicit Reader(std::unique_ptr<TableReader> rows) : rows_(std::move(rows)) {}
    processors::Row get(const Record& probe) override {
      Record plain = probe;
      plain.window.reset();
      return rows_->get(plain);
    }

   private:
    std::unique_ptr<TableReader> rows_;
  };
  return [table = std::move(table)](processors::Context& context) { return std::make_unique<Reader>(table(context)); };
}

void refuse_outer(const Origin& at, JoinType type, std::string_view what) {
  if (type == JoinType::kOuter) throw BuildError(at, fmt::format("{} cannot be outer", what), "use inner or left");
}

}  // namespace

Builder::Builder() : draft_(std::make_unique<Draft>()) {}
Builder::~Builder() = default;

Stream Builder::stream(const Origin& at, Source source) {
  return {draft_.get(), draft_->add_source(at, std::move(source), false)};
}

Table Builder::table(const Origin& at, Source source, const StoreOptions& store) {
  StoreOptions options = store;
  if (!options.value_format) options.value_format = source.value_format;
  const StreamInfo updates = draft_->add_source(at, std::move(source), true);
  return {draft_.get(), &draft_->add_table_source(at, updates, std::move(options))};
}

GlobalTableHandle Builder::global_table(const Origin& at, Source source, const StoreOptions& store) {
  return GlobalTableHandle(draft_->add_global(at, std::move(source), store));
}

std::shared_ptr<const Graph> Builder::build(AppOptions options) const {
  return std::make_shared<const Graph>(draft_->finish(std::move(options)));
}

Stream::Stream(Draft* draft, StreamInfo info) : draft_(draft), info_(std::make_shared<StreamInfo>(std::move(info))) {}

Stream Stream::filter(const Origin& at, processors::Predicate keep) const {
  return {draft_, then(*draft_, *info_, at, processors::filter(std::move(keep)))};
}

Stream Stream::map_values(const Origin& at, processors::Function map) const {
  return {draft_, then(*draft_, *info_, at, processors::map_values(std::move(map)))};
}

Stream Stream::peek(const Origin& at, std::function<void(const Record&)> look) const {
  return {draft_, then(*draft_, *info_, at, processors::peek(std::move(look)))};
}

Stream Stream::map(const Origin& at, processors::Mapping mapping) const {
  const bool changes_key = static_cast<bool>(mapping.key);
  const bool sets_timestamps = static_cast<bool>(mapping.timestamp);
  const StreamInfo next = then(*draft_, *info_, at, processors::map(std::move(mapping)));
  draft_->node(next.node).timing.sets_timestamps = sets_timestamps;
  return {draft_, changes_key ? with_new_key(next) : next};
}

Stream Stream::flat_map(const Origin& at, processors::Function each, processors::ItemFunction key,
                        processors::ItemFunction value) const {
  const bool changes_key = static_cast<bool>(key);
  const StreamInfo next =
      then(*draft_, *info_, at, processors::flat_map(std::move(each), std::move(key), std::move(value)));
  return {draft_, changes_key ? with_new_key(next) : next};
}

std::vector<Stream> Stream::branch(const Origin& at, std::vector<processors::Predicate> branches) const {
  const std::size_t count = branches.size();
  const StreamInfo fork = then(*draft_, *info_, at, processors::branch(std::move(branches)));
  std::vector<Stream> streams;
  for (std::size_t index = 0; index < count; ++index) {
    const Origin head{.flow = at.flow, .kind = fmt::format("{} {}", at.kind, index + 1), .rank = at.rank};
    streams.push_back({draft_, then(*draft_, fork, head, processors::pass_through())});
  }
  return streams;
}

Stream Stream::merge(const Origin& at, const std::vector<Stream>& others) const {
  StreamInfo merged = then(*draft_, *info_, at, processors::pass_through());
  for (const Stream& other : others) {
    draft_->connect(other.info_->node, merged.node);
    merged = mixed(merged, *other.info_);
  }
  return {draft_, merged};
}

Stream Stream::repartition(const Origin& at, std::optional<int> partitions, Partitioner partitioner) const {
  if (partitions && *partitions < 1) throw BuildError(at, "asks for no partitions", "ask for at least 1");
  return {draft_, draft_->repartition(at, *info_,
                                      {.name = name_for(at),
                                       .keying = Keying(info_->keying.fixed()),
                                       .partitions = partitions,
                                       .partitioner = std::move(partitioner)})};
}

Stream Stream::dedupe(const Origin& at, processors::Function id, Millis within, const StoreOptions& store) const {
  if (within < 0) throw BuildError(at, "the time to remember an id is negative", "use a duration of 0 or more");
  const std::string name = name_for(at, store.name);
  const StreamInfo keyed = draft_->partitioned_by_key(at, *info_, name, Keying(store.key_format));
  const StreamInfo next = then(*draft_, keyed, at, [draft = draft_, id = std::move(id), within, name] {
    return processors::dedupe(id, within, draft->store(name));
  });
  draft_->node(next.node).timing.use = TimeUse::kOrder;
  draft_->add_store(next.node, name, store, [name, keying = keyed.keying, within] {
    return processors::dedupe_store(name, keying.format(), within);
  });
  return {draft_, next};
}

Stream Stream::process(const Origin& at, UserStep step) const {
  Node node{.at = at, .role = Role::kUserStep, .stores = std::move(step.stores)};
  node.make_user_processor = std::move(step.make);
  for (const processors::StoreSpec& store : step.own_stores) {
    draft_->add_user_store(at, store);
    node.stores.push_back(store.definition.name);
  }
  std::sort(node.stores.begin(), node.stores.end());
  node.stores.erase(std::unique(node.stores.begin(), node.stores.end()), node.stores.end());
  node.validates = !node.stores.empty();
  node.timing = {.use = TimeUse::kOrder, .sets_timestamps = true};  // For all that can be known.

  StreamInfo next = *info_;
  next.node = draft_->add_node(std::move(node));
  draft_->connect(info_->node, next.node);
  return {draft_, step.keeps_key ? next : with_new_key(next)};
}

void Stream::to(const Origin& at, Sink sink) const {
  draft_->connect(info_->node, draft_->add_sink(at, std::move(sink), info_->windows));
}

Table Stream::to_table(const Origin& at, const StoreOptions& store) const {
  const StreamInfo keyed = draft_->partitioned_by_key(at, *info_, name_for(at, store.name), Keying(store.key_format));
  TableInfo& table = draft_->add_table_source(at, keyed, store);
  draft_->node(table.changes.node).timing.use = TimeUse::kOrder;
  return {draft_, &table};
}

Grouped Stream::group_by_key(const Origin& at) const {
  return {draft_, std::make_shared<GroupInfo>(GroupInfo{.at = at, .stream = *info_})};
}

Grouped Stream::group_by(const Origin& at, processors::Function key, serde::FormatPtr key_format) const {
  return map(at, {.key = std::move(key)}).keyed_as(std::move(key_format)).group_by_key(at);
}

Stream Stream::join(const Origin& at, const Stream& other, JoinType type, const processors::JoinWindow& window,
                    processors::Joiner joiner, const StoreOptions& store) const {
  if (window.before < 0 || window.after < 0 || window.grace < 0) {
    throw BuildError(at, "the join's window or grace is negative", "use durations of 0 or more");
  }
  const std::string name = name_for(at, store.name);
  const Keying keying(store.key_format);
  for (const StreamInfo* side : {info_.get(), other.info_.get()}) {
    if (!side->rekeyed) require_same_keys(at, side->keying, keying);
  }
  const StreamInfo left = draft_->partitioned_for_join(at, *info_, name + "-left", keying);
  const StreamInfo right = draft_->partitioned_for_join(at, *other.info_, name + "-right", keying);
  StreamInfo joined = then(*draft_, left, at, [draft = draft_, type, window, joiner = std::move(joiner), name] {
    return processors::join_streams({type, window, joiner, draft->store(name + "-left"), draft->store(name + "-right"),
                                     draft->store(name + "-pending")});
  });
  draft_->connect(right.node, joined.node, true);
  draft_->node(joined.node).timing = {.use = TimeUse::kOrder, .holds_results = type != JoinType::kInner};
  if (type != JoinType::kInner) draft_->keep_null_keys_for(joined.node);

  const serde::FormatPtr values = store.value_format ? store.value_format : serde::exact_format();
  for (const std::string& side : {name + "-left", name + "-right"}) {
    draft_->add_store(joined.node, side, store,
                      [=] { return processors::join_side_store(side, keying.format(), values, window); });
  }
  draft_->add_store(joined.node, name + "-pending", store,
                    [=] { return processors::join_pending_store(name + "-pending", keying.format()); });
  joined.sources = sources_of(left, right);
  joined.mixed_windows = may_have_windows(left) || may_have_windows(right);
  joined.windows.reset();
  draft_->copartition(joined.sources);
  return {draft_, joined};
}

Stream Stream::join(const Origin& at, const Table& table, JoinType type, processors::Joiner joiner) const {
  refuse_outer(at, type, "a join of a stream with a table");
  TableInfo* right = table.info_;
  if (right->changes.windows) require_same_windows(at, info_->windows, right->changes.windows);
  const bool plain = may_have_windows(*info_) && !right->changes.windows;
  const StreamInfo left = draft_->partitioned_for_join(at, *info_, name_for(at), right->changes.keying);
  StreamInfo joined = then(*draft_, left, at, [draft = draft_, type, right, plain, joiner = std::move(joiner)] {
    const processors::TableView rows = draft->view_of(*right);
    return processors::join_stream_to_table(type, plain ? by_plain_key(rows) : rows, {}, joiner);
  });
  draft_->read_table(joined.node, *right);
  draft_->node(joined.node).timing.use = TimeUse::kOrder;
  if (type == JoinType::kLeft) draft_->keep_null_keys_for(joined.node);
  joined.sources = sources_of(left, right->changes);
  draft_->copartition(joined.sources);
  return {draft_, joined};
}

Stream Stream::join(const Origin& at, GlobalTableHandle table, JoinType type, processors::Function key,
                    processors::Joiner joiner) const {
  refuse_outer(at, type, "a join with a global table");
  const std::string& store = draft_->global(table.index_).store;
  const StreamInfo joined = then(*draft_, *info_, at,
                                 processors::join_stream_to_table(type, processors::stored_view(draft_->store(store)),
                                                                  std::move(key), std::move(joiner)));
  draft_->node(joined.node).stores.push_back(store);
  if (type == JoinType::kLeft) draft_->keep_null_keys_for(joined.node);
  return {draft_, joined};
}

Stream Stream::keyed_as(serde::FormatPtr key_format) const {
  StreamInfo next = *info_;
  if (next.rekeyed) next.keying = Keying(std::move(key_format));
  return {draft_, next};
}

std::optional<processors::Windows> Stream::windows() const { return info_->windows; }

}  // namespace millrace::topology
