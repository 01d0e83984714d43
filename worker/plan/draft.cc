#include "worker/plan/draft.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/plan/names.h"

namespace millrace::topology {
namespace {

processors::StoreSpec configured(processors::StoreSpec store, const StoreOptions& options) {
  store.definition.engine = options.engine;
  store.definition.logged = options.logged;
  store.definition.open_engine = options.open_engine;
  return store;
}

[[noreturn]] void throw_collision(const Origin& at, std::string_view what, const std::string& name,
                                  const Origin& first) {
  throw BuildError(at, fmt::format("the {} name {} is taken by {}", what, name, place_of(first)),
                   "give one of the two steps a name of its own");
}

void check_topics(const Origin& at, const Source& source) {
  if (source.topics.empty()) throw BuildError(at, "reads no topic", "name one");
  std::set<std::string_view> seen;
  for (const std::string& topic : source.topics) {
    check_name(at, "topic", topic);
    if (!seen.insert(topic).second) throw BuildError(at, fmt::format("reads {} twice", topic), "name it once");
  }
}

// Keys match by their bytes, and those of some formats change with the schema.
void require_fixed_keys(const Origin& at, const serde::Format& key_format) {
  if (key_format.key_equality() != serde::KeyEquality::kNeedsSchema) return;
  throw BuildError(
      at, fmt::format("keeps or repartitions records by {} keys whose schema is not fixed", key_format.traits().title),
      "give their source the `keySchema` that its producer uses, or re-key them first");
}

// Whether all that comes after a node in its own task is stateless stream steps, which nothing else feeds. It then does
// not matter when the node's records come, only in which order.
std::vector<bool> feeds_only_topics(const std::vector<Node>& nodes) {
  std::vector<int> parents(nodes.size());
  for (const Node& node : nodes) {
    for (const Edge& edge : node.children) ++parents[edge.child];
  }
  std::vector<bool> holds(nodes.size());
  for (std::size_t index = nodes.size(); index-- > 0;) {
    holds[index] = std::all_of(nodes[index].children.begin(), nodes[index].children.end(), [&](const Edge& edge) {
      const Node& child = nodes[edge.child];
      if (is_sink(child)) return true;
      return child.on_stream && child.stores.empty() && parents[edge.child] == 1 && holds[edge.child];
    });
  }
  return holds;
}

}  // namespace

std::size_t Draft::add_node(Node node, std::function<void(Node&)> finish) {
  nodes_.push_back({std::move(node), std::move(finish)});
  return nodes_.size() - 1;
}

std::size_t Draft::add_step(const Origin& at, std::size_t parent, MakeStep make) {
  const std::size_t step = add_node({.at = at}, [make = std::move(make)](Node& node) { node.step = make(); });
  connect(parent, step);
  return step;
}

std::size_t Draft::add_sink(const Origin& at, Sink sink, const std::optional<processors::Windows>& windows) {
  check_name(at, "topic", sink.topic);
  if (sink.windowed_key && !windows) {
    throw BuildError(at, "writes windowed keys, but the records have no window", "use another key format");
  }
  const bool sessions = windows && windows->kind == processors::WindowKind::kSession;
  return add_node({.at = at, .role = Role::kSink, .sink = std::move(sink), .session_keys = sessions});
}

StreamInfo Draft::add_source(const Origin& at, Source source, bool of_table) {
  check_name(at, "flow", at.flow);
  check_topics(at, source);
  const Keying keying(source.key_format);
  const std::size_t node =
      add_node({.at = at, .role = Role::kSource, .source = std::move(source), .is_table_source = of_table});
  return {.node = node, .keying = keying, .sources = {node}};
}

std::size_t Draft::add_global(const Origin& at, Source source, const StoreOptions& options) {
  check_topics(at, source);
  if (source.topics.size() > 1) throw BuildError(at, "a global table reads one topic", "name only one");
  if (source.start_latest) throw BuildError(at, "a global table is read from its start", "remove startFrom");
  // A worker reads all global tables through one consumer, which has one position in each partition.
  for (const auto& other : globals_) {
    if (other.source.topics != source.topics) continue;
    throw BuildError(at, "another global table reads this topic", "join with that one, as often as you need");
  }
  if (options.key_format) require_same_keys(at, Keying(source.key_format), Keying(options.key_format));
  const std::string name = name_for(at, options.name);
  const serde::FormatPtr value_format = options.value_format ? options.value_format : source.value_format;
  processors::StoreSpec store = configured(processors::key_value_store(name, source.key_format, value_format), options);
  store.definition.logged = false;  // Its source is its changelog.
  claim_store(name, {at, [store] { return store; }});
  globals_.push_back({at, std::move(source), name});
  return globals_.size() - 1;
}

void Draft::connect(std::size_t parent, std::size_t child, bool right) {
  node(parent).children.push_back({child, right});
}

void Draft::claim_store(const std::string& name, DraftStore store) {
  check_name(store.at, "store", name);
  if (const auto taken = stores_.find(name); taken != stores_.end()) {
    throw_collision(store.at, "store", name, taken->second.at);
  }
  stores_.emplace(name, std::move(store));
}

void Draft::add_store(std::size_t owner, const std::string& name, const StoreOptions& options,
                      std::function<processors::StoreSpec()> make) {
  Node& step = node(owner);
  claim_store(name, {step.at, [make = std::move(make), options] { return configured(make(), options); }});
  step.stores.push_back(name);
  step.validates = true;
  if (step.time_name.empty()) step.time_name = name;
}

void Draft::add_user_store(const Origin& at, const processors::StoreSpec& store) {
  const state::StoreDefinition& mine = store.definition;
  const auto taken = stores_.find(mine.name);
  if (taken == stores_.end() || !taken->second.of_user) {
    claim_store(mine.name, {at, [store] { return store; }, true});
    return;
  }
  const auto shape = [](const state::StoreDefinition& of) {
    return std::tie(of.kind, of.engine, of.logged, of.retention_ms, of.window_size_ms, of.keeps_duplicates,
                    of.key_format, of.value_format);
  };
  const processors::StoreSpec theirs = taken->second.make();
  if (shape(mine) != shape(theirs.definition)) {
    throw BuildError(at, fmt::format("{} defines the store {} differently", place_of(taken->second.at), mine.name),
                     "define it the same way, or rename one");
  }
}

void Draft::check_topic_is_free(const Origin& at, const std::string& name) const {
  check_name(at, "repartition topic", name);
  if (const auto taken = repartitions_.find(name); taken != repartitions_.end()) {
    throw_collision(at, "repartition topic", name, nodes_[taken->second.sink].node.at);
  }
}

StreamInfo Draft::repartition(const Origin& at, const StreamInfo& stream, Repartition topic) {
  check_topic_is_free(at, topic.name);
  const Keying keying = topic.keying;
  const std::size_t sink = add_node({.at = at,
                                     .role = Role::kRepartitionSink,
                                     .validates = true,
                                     .sink = {.partitioner = std::move(topic.partitioner)},
                                     .drops_null_keys = topic.drops_null_keys},
                                    [keying](Node& node) { node.sink.key_format = keying.format(); });
  connect(stream.node, sink);
  const std::size_t source = add_node({.at = at, .role = Role::kRepartitionSource},
                                      [keying](Node& node) { node.source.key_format = keying.format(); });
  repartitions_[topic.name] = {sink, source, topic.partitions};
  return {.node = source,
          .keying = keying,
          .sources = {source},
          .windows = stream.windows,
          .mixed_windows = stream.mixed_windows};
}

StreamInfo Draft::partitioned_by_key(const Origin& at, const StreamInfo& stream, const std::string& name,
                                     const Keying& keying) {
  if (!stream.rekeyed) {
    require_same_keys(at, stream.keying, keying);
    copartition(stream.sources);
    return stream;
  }
  if (!keying.fixed()) require_same_keys(at, Keying(stream.keying.fixed()), keying);
  return repartition(at, stream, {.name = name, .keying = keying});
}

StreamInfo Draft::partitioned_for_join(const Origin& at, const StreamInfo& stream, const std::string& name,
                                       const Keying& keying) {
  for (auto [next, end] = join_topics_.equal_range(stream.node); next != end; ++next) {
    JoinTopic& topic = next->second;
    if (!topic.stream.keying.unify(keying)) continue;
    if (name < topic.name) {
      check_topic_is_free(at, name);
      auto entry = repartitions_.extract(topic.name);
      entry.key() = topic.name = name;
      repartitions_.insert(std::move(entry));
    }
    return topic.stream;
  }
  StreamInfo keyed = partitioned_by_key(at, stream, name, keying);
  if (stream.rekeyed) join_topics_.emplace(stream.node, JoinTopic{name, keyed});
  return keyed;
}

TableInfo& Draft::add_table(TableInfo table) {
  if (table.changes.mixed_windows) {
    throw BuildError(table.at, "its records do not all have the same kind of window",
                     "re-key them, which ends their windows");
  }
  if (table.options.key_format) require_same_keys(table.at, table.changes.keying, Keying(table.options.key_format));
  TableInfo& added = tables_.emplace_back(std::move(table));
  if (!added.options.name.empty() && added.kind != TableKind::kSuppressed) materialise(added);
  return added;
}

TableInfo& Draft::add_table_source(const Origin& at, const StreamInfo& updates, StoreOptions options) {
  const std::size_t index = tables_.size();
  StreamInfo changes = updates;
  changes.node =
      add_step(at, updates.node, [this, index] { return processors::table_source(output_of(tables_[index])); });
  node(changes.node).timing.makes_table = true;
  return add_table({.kind = TableKind::kSource, .at = at, .changes = changes, .options = std::move(options)});
}

void Draft::materialise(TableInfo& table) {
  if (!table.store.empty()) return;
  table.store = name_for(table.at, table.options.name);
  copartition(table.changes.sources);
  add_store(table.changes.node, table.store, table.options, [&table] {
    const serde::FormatPtr keys = table.changes.keying.format();
    const serde::FormatPtr values = table.options.value_format ? table.options.value_format : serde::exact_format();
    if (table.changes.windows) return processors::windowed_store(table.store, keys, values, *table.changes.windows);
    return processors::key_value_store(table.store, keys, values);
  });
}

// This follows Kafka Streams to the letter, since a filter's output depends on it.
bool Draft::send_old_values(TableInfo& table, bool force) {
  if (table.sends_old_values) return true;
  switch (table.kind) {
    case TableKind::kSource:
      if (!force && table.store.empty()) return false;
      materialise(table);
      break;
    case TableKind::kRowByRow:
      if (table.store.empty() && !send_old_values(*table.parents.front(), force)) return false;
      break;
    case TableKind::kJoin:
      for (TableInfo* parent : table.parents) send_old_values(*parent, true);
      break;
    case TableKind::kAggregate:
    case TableKind::kSuppressed:
      break;
  }
  table.sends_old_values = true;
  return true;
}

void Draft::read_table(std::size_t reader, TableInfo& table) {
  if (table.kind == TableKind::kSource) materialise(table);
  if (table.kind == TableKind::kSuppressed) node(table.changes.node).is_looked_up = true;
  std::vector<std::string>& stores = node(reader).stores;
  for (const std::string& name : {table.store, table.buffer}) {
    if (!name.empty() && std::find(stores.begin(), stores.end(), name) == stores.end()) stores.push_back(name);
  }
  if (!table.store.empty()) return;
  for (TableInfo* parent : table.parents) read_table(reader, *parent);
}

processors::TableView Draft::view_of(const TableInfo& table) const {
  return table.store.empty() ? table.derived_view() : processors::stored_view(store(table.store));
}

processors::TableOutput Draft::output_of(const TableInfo& table) const {
  processors::TableOutput output{.sends_old_values = table.sends_old_values};
  if (!table.store.empty()) output.store = store(table.store);
  return output;
}

Graph::Parts Draft::finish(AppOptions options) const {
  Graph::Parts parts{.options = std::move(options), .globals = globals_};
  for (const DraftNode& draft : nodes_) {
    Node& node = parts.nodes.emplace_back(draft.node);
    if (draft.finish) draft.finish(node);
    std::stable_sort(node.children.begin(), node.children.end(), [this](const Edge& one, const Edge& other) {
      return nodes_[one.child].node.at.rank < nodes_[other.child].node.at.rank;
    });
  }
  for (const auto& [name, store] : stores_) {
    const processors::StoreSpec& spec = parts.stores.emplace(name, store.make()).first->second;
    require_fixed_keys(store.at, *spec.key_format);
    if (spec.definition.logged) check_name(store.at, "topic", changelog_topic(parts.options.application_id, name));
  }
  finish_repartitions(parts);
  look_downstream(parts.nodes);
  parts.copartitioned = copartitioned_topics(parts.nodes);
  return parts;
}

void Draft::finish_repartitions(Graph::Parts& parts) const {
  for (const auto& [name, draft] : repartitions_) {
    const std::string topic = repartition_topic(parts.options.application_id, name);
    check_name(parts.nodes[draft.sink].at, "topic", topic);
    require_fixed_keys(parts.nodes[draft.sink].at, *parts.nodes[draft.sink].sink.key_format);
    parts.nodes[draft.sink].sink.topic = topic;
    parts.nodes[draft.sink].only_counted = parts.nodes[draft.source].only_counted;
    parts.nodes[draft.source].source.topics = {topic};
    parts.repartition_topics.push_back({topic, draft.partitions});
  }
}

// Settles what depends on the nodes after a node. Children come later, so one pass from the end will do.
void Draft::look_downstream(std::vector<Node>& nodes) const {
  std::map<std::size_t, std::size_t> readers;
  for (const auto& [name, topic] : repartitions_) readers[topic.sink] = topic.source;
  std::vector<bool> needs_null_keys(nodes.size());
  const std::vector<bool> timing_is_free = feeds_only_topics(nodes);
  for (std::size_t index = nodes.size(); index-- > 0;) {
    Node& node = nodes[index];
    std::vector<Edge> next = node.children;
    if (node.role == Role::kRepartitionSink) next.push_back({readers.at(index)});
    needs_null_keys[index] = nodes_[index].needs_null_keys;
    node.may_merge_updates = true;
    for (const Edge& edge : next) {
      const Node& child = nodes[edge.child];
      if (needs_null_keys[edge.child]) needs_null_keys[index] = true;
      if (child.step.subtracts || (child.feeds_subtraction && !child.on_stream)) node.feeds_subtraction = true;
      if (child.validates) node.validates = true;
      if (child.is_looked_up) node.may_merge_updates = false;
      // Not for the aggregate of a table, whose own parents would then merge too.
      if (child.step.awaits_last_update && timing_is_free[edge.child] && node.on_stream) continue;
      if (!child.may_merge_updates || child.step.needs_every_update || child.role == Role::kUserStep) {
        node.may_merge_updates = false;
      }
    }
    if (node.role == Role::kRepartitionSink && node.only_counted) {
      node.may_combine = nodes[nodes[readers.at(index)].children.front().child].may_merge_updates;
    }
    if (needs_null_keys[index]) node.drops_null_keys = false;
  }
}

std::vector<std::vector<std::string>> Draft::copartitioned_topics(const std::vector<Node>& nodes) const {
  std::vector<std::set<std::string>> groups;
  for (const std::set<std::size_t>& sources : copartitioned_) {
    std::set<std::string> topics;
    for (const std::size_t source : sources) {
      topics.insert(nodes[source].source.topics.begin(), nodes[source].source.topics.end());
    }
    const auto apart = [&topics](const std::set<std::string>& group) {
      return std::none_of(group.begin(), group.end(), [&](const std::string& topic) { return topics.contains(topic); });
    };
    const auto overlapping = std::partition(groups.begin(), groups.end(), apart);
    for (auto group = overlapping; group != groups.end(); ++group) topics.merge(*group);
    groups.erase(overlapping, groups.end());
    groups.push_back(std::move(topics));
  }
  std::sort(groups.begin(), groups.end());
  std::vector<std::vector<std::string>> lists;
  for (const std::set<std::string>& group : groups) {
    if (group.size() > 1) lists.emplace_back(group.begin(), group.end());
  }
  return lists;
}

void require_same_keys(const Origin& at, const Keying& mine, const Keying& theirs) {
  if (mine.unify(theirs)) return;
  throw BuildError(at,
                   fmt::format("keys written as {} would meet keys written as {}, in other partitions",
                               mine.format()->name(), theirs.format()->name()),
                   "give both the same key format, or re-key this flow first");
}

bool same_windows(const std::optional<processors::Windows>& one, const std::optional<processors::Windows>& other) {
  if (!one || !other) return !one && !other;
  const bool sessions = one->kind == processors::WindowKind::kSession;
  return one->kind == other->kind && (sessions || one->size == other->size);
}

void require_same_windows(const Origin& at, const std::optional<processors::Windows>& mine,
                          const std::optional<processors::Windows>& theirs) {
  if (same_windows(mine, theirs)) return;
  throw BuildError(at, mine && theirs ? "the two sides have different windows" : "only one side has windows",
                   "give both sides windows of the same kind and size");
}

std::set<std::size_t> sources_of(const StreamInfo& one, const StreamInfo& other) {
  std::set<std::size_t> sources = one.sources;
  sources.insert(other.sources.begin(), other.sources.end());
  return sources;
}

}  // namespace millrace::topology
