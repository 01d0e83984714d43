#include "worker/plan/builder_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <utility>

#include "common/api/topic_pattern.h"
#include "common/base/text.h"
#include "worker/plan/lifetime.h"
#include "worker/plan/names.h"
#include "worker/serde/keys.h"

namespace millrace::topology {
namespace {

StoreSpec configured(StoreSpec store, const StoreOptions& options) {
  store.definition.engine = options.engine;
  store.definition.logged = options.logged;
  store.definition.open_engine = options.open_engine;
  return store;
}

void check_pattern(const Origin& at, const Source& source) {
  if (!source.topics.empty()) throw BuildError(at, "has both topics and a pattern", "give only one");
  try {
    [[maybe_unused]] const api::TopicPattern compiled(source.topic_pattern);
  } catch (const std::invalid_argument& error) {
    throw BuildError(at, fmt::format("its pattern is no regular expression: {}", spec::printable(error.what())),
                     "write one in RE2's syntax, such as orders-.*");
  }
}

void check_topics(const Origin& at, const Source& source) {
  if (source.start_time && (source.start_latest || source.start_time->ms < 0)) {
    throw BuildError(at, source.start_latest ? "has two starts" : "its start is negative",
                     "give one: the latest offset, a time since 1970, or a duration of 0 or more");
  }
  if (!source.topic_pattern.empty()) return check_pattern(at, source);
  if (source.topics.empty()) throw BuildError(at, "reads no topic", "name one");
  std::set<std::string_view> seen;
  for (const std::string& topic : source.topics) {
    check_name(at, "topic", topic);
    if (!seen.insert(topic).second) throw BuildError(at, fmt::format("reads {} twice", topic), "name it once");
  }
}

}  // namespace

NodeId BuilderState::add_node(const Origin& at, steps::Any step) {
  plan_.nodes.push_back({.at = at, .step = std::move(step)});
  return plan_.nodes.size() - 1;
}

NodeId BuilderState::add_child(NodeId parent, const Origin& at, steps::Any step) {
  const NodeId child = add_node(at, std::move(step));
  connect(parent, child);
  return child;
}

NodeId BuilderState::add_sink(const Origin& at, Sink sink, const std::optional<Windows>& windows) {
  if (!sink.route) {
    check_name(at, "topic", sink.topic);
  } else if (!sink.topic.empty()) {
    throw BuildError(at, "has both a topic and a function that chooses one", "give only one");
  } else if (!is_topic_name(sink.route->prefix + "x")) {
    throw BuildError(at, fmt::format("no topic's name can start with {}", spec::excerpt(sink.route->prefix)),
                     "use at most 248 letters, digits, '.', '_' and '-'");
  }
  if (sink.partitioner && sink.multicaster) throw BuildError(at, "has two partitioners", "give only one");
  if (sink.windowed_key && !windows) {
    throw BuildError(at, "writes windowed keys, but the records have no window", "use another key format");
  }
  // The digits that a number came with are no part of a key. A schema decides its own.
  if (!sink.key_format->traits().needs_registry) sink.key_format = serde::spelt_keys(sink.key_format);
  return add_node(at,
                  steps::WriteTopic{.sink = std::move(sink), .session_keys = windows && varies_in_length(*windows)});
}

StreamInfo BuilderState::add_source(const Origin& at, Source source, bool of_table) {
  check_name(at, "flow", at.flow);
  check_topics(at, source);
  if (!source.topic_pattern.empty()) source.topics = {source.topic_pattern};
  const Keying keying(serde::keys_of_source(source.key_format));
  steps::ReadTopics step{.source = std::move(source), .of_table = of_table, .key_format = keying.format()};
  return {.node = add_node(at, std::move(step)), .keying = keying};
}

std::string BuilderState::add_global(const Origin& at, Source source, const StoreOptions& options) {
  check_topics(at, source);
  if (source.topics.size() != 1) throw BuildError(at, "a global table reads one topic", "name only one");
  if (source.start_latest || source.start_time)
    throw BuildError(at, "a global table is read from its start", "remove startFrom");
  if (source.repartition) throw BuildError(at, "every worker holds all of a global table", "remove repartition");
  refuse_lifetime(at, options.lifetime, "a global table, which is outside event time",
                  "or read the topic as a `table`");
  // A worker reads all global tables through one consumer, which has one position in each partition.
  for (const GlobalSource& other : plan_.globals) {
    if (other.source.topics != source.topics) continue;
    throw BuildError(at, "another global table reads this topic", "join with that one, as often as you need");
  }
  const serde::FormatPtr key_format = serde::keys_of_source(source.key_format);
  if (options.key_format) require_same_keys(at, Keying(key_format), Keying(options.key_format));
  std::string name = name_for(at, options.name);
  const serde::FormatPtr value_format = options.value_format ? options.value_format : source.value_format;
  StoreSpec store = configured(key_value_store(name, key_format, value_format), options);
  store.definition.logged = false;  // Its source is its changelog.
  claim_store(name, {at, [store] { return store; }});
  plan_.globals.push_back({at, std::move(source), name});
  return name;
}

void BuilderState::connect(NodeId parent, NodeId child, Port port) { node(parent).children.push_back({child, port}); }

void BuilderState::claim_store(const std::string& name, StoreInfo store) {
  check_name(store.at, "store", name);
  if (const auto taken = stores_.find(name); taken != stores_.end()) {
    throw name_taken(store.at, "store", name, taken->second.at);
  }
  stores_.emplace(name, std::move(store));
}

void BuilderState::add_store(NodeId owner, const std::string& name, const StoreOptions& options, const Keying& keying,
                             MakeStore make) {
  Node& step = node(owner);
  refuse_lifetime(step.at, options.lifetime, "this step's store", "only a table has rows that it could apply to");
  // Each store of a step has the step's name and a suffix, and had the same suffix before.
  std::string renamed_from;
  if (const std::string stem = name_for(step.at, options.name);
      !options.renamed_from.empty() && name.starts_with(stem)) {
    check_name(step.at, "store", options.renamed_from);
    renamed_from = options.renamed_from + name.substr(stem.size());
  }
  claim_store(name, {step.at, [make = std::move(make), name, options, keying, renamed_from] {
                       StoreSpec store = configured(make(name, keying.format()), options);
                       store.definition.renamed_from = renamed_from;
                       return store;
                     }});
  step.stores.push_back(name);
  if (step.time_name.empty()) step.time_name = name;
}

void BuilderState::add_user_store(const Origin& at, const StoreSpec& store) {
  const state::StoreDefinition& mine = store.definition;
  const auto taken = stores_.find(mine.name);
  if (taken == stores_.end() || !taken->second.of_user) {
    claim_store(mine.name, {at, [store] { return store; }, true});
    return;
  }
  const auto settings = [](const state::StoreDefinition& of) {
    return std::tie(of.kind, of.engine, of.logged, of.retention_ms, of.window_size_ms, of.keeps_duplicates,
                    of.key_format, of.value_format);
  };
  const StoreSpec theirs = taken->second.make();
  if (settings(mine) != settings(theirs.definition)) {
    throw BuildError(at, fmt::format("{} defines the store {} differently", place_of(taken->second.at), mine.name),
                     "define it the same way, or rename one");
  }
}

StreamInfo BuilderState::keyed_for_join(const Origin& at, const StreamInfo& stream, const Keying& wanted) {
  for (auto [next, end] = join_keyings_.equal_range(stream.node); next != end; ++next) {
    if (!next->second.unify(wanted)) continue;
    StreamInfo shared = stream;
    shared.keying = next->second;
    shared.rekeyed = false;
    return shared;
  }
  StreamInfo keyed = keyed_as_wanted(at, stream, wanted);
  if (stream.rekeyed) join_keyings_.emplace(stream.node, keyed.keying);
  return keyed;
}

void BuilderState::add_keyed_input(NodeId id, KeyedInput input, const Keying& keying) {
  node(id).keyed_inputs.push_back(std::move(input));
  input_keyings_[id].push_back(keying);
}

GroupInfo BuilderState::group(const Origin& at, const StreamInfo& stream, bool of_table) {
  GroupInfo info{.at = at, .stream = stream, .of_table = of_table};
  if (!at.name.empty()) info.grouping = groupings_++;
  return info;
}

TableId BuilderState::add_table(const Origin& at, steps::Any step, StreamInfo input, std::vector<TableId> parents,
                                StoreOptions options) {
  if (input.mixed_windows) {
    throw BuildError(at, "its records do not all have the same kind of window",
                     "re-key them, which ends their windows");
  }
  if (options.key_format) require_same_keys(at, input.keying, Keying(options.key_format));
  const Lifetime lifetime = std::exchange(options.lifetime, {});
  give_lifetime(at, lifetime, input.windows.has_value(), step);
  const TableId id = next_table();
  input.node = add_child(input.node, at, std::move(step));
  // A suppression's options are about its buffer.
  const bool has_store = (!options.name.empty() || lifetime.is_set()) && !node(input.node).is<steps::Suppress>();
  std::optional<TableId> versions_from = lifetime.history ? std::optional(id) : std::nullopt;
  if (!has_store && node(input.node).is<steps::TableFilter, steps::TableMapValues>()) {
    versions_from = table(parents.front()).versions_from;
  }
  plan_.tables.push_back({.node = input.node,
                          .parents = std::move(parents),
                          .windows = input.windows,
                          .has_made_keys = input.has_made_keys,
                          .lifetime = lifetime,
                          .versions_from = versions_from});
  tables_.push_back({std::move(input), std::move(options)});
  if (has_store) materialise(id);
  return id;
}

void BuilderState::materialise(TableId id) {
  LogicalTable& rows = table(id);
  if (!rows.store.empty()) return;
  const auto& [changes, options] = tables_[id];
  const std::string store = name_for(node(rows.node).at, options.name);
  const serde::FormatPtr values = options.value_format ? options.value_format : serde::exact_format();
  add_store(rows.node, store, options, changes.keying,
            [values, windows = rows.windows, lifetime = rows.lifetime](const std::string& name,
                                                                       const serde::FormatPtr& keys) {
              StoreSpec spec =
                  windows ? windowed_store(name, keys, values, *windows) : key_value_store(name, keys, values);
              spec.definition.ttl_ms = lifetime.ttl;
              spec.definition.history_ms = lifetime.history;
              return spec;
            });
  rows.store = store;
  if (rows.lifetime.history) add_store(rows.node, history_store_of(store), options, changes.keying, buffer_store);
  if (!rows.lifetime.ttl) return;
  add_store(rows.node, expiry_store_of(store), options, changes.keying, buffer_store);
  // Its saved times say whether that index is complete, so they must not outlast it.
  node(rows.node).time_name = expiry_store_of(store);
}

// This follows Kafka Streams to the letter, since a filter's output depends on it.
bool BuilderState::send_old_values(TableId id, bool force) {
  LogicalTable& rows = table(id);
  if (rows.sends_old_values) return true;
  const Node& made_by = node(rows.node);
  if (made_by.is<steps::TableSource>()) {
    if (!force && rows.store.empty()) return false;
    materialise(id);
  } else if (made_by.is<steps::TableFilter, steps::TableMapValues>()) {
    if (rows.store.empty() && !send_old_values(rows.parents.front(), force)) return false;
  } else if (made_by.is<steps::TableJoin>()) {
    for (const TableId parent : rows.parents) send_old_values(parent, true);
  }
  rows.sends_old_values = true;
  return true;
}

void BuilderState::read_table(NodeId reader, TableId id) {
  const LogicalTable& rows = table(id);
  if (node(rows.node).is<steps::TableSource>()) materialise(id);
  const auto* suppress = node(rows.node).as<steps::Suppress>();
  const std::string& name = suppress != nullptr ? suppress->buffer : rows.store;
  std::vector<std::string>& stores = node(reader).stores;
  if (!name.empty() && std::ranges::count(stores, name) == 0) stores.push_back(name);
  if (!rows.store.empty()) return;
  for (const TableId parent : rows.parents) read_table(reader, parent);
}

LogicalPlan BuilderState::finish(AppOptions options) const {
  LogicalPlan plan = plan_;
  plan.options = std::move(options);
  for (const auto& [id, keyings] : input_keyings_) {
    for (std::size_t input = 0; input < keyings.size(); ++input) {
      plan.nodes[id].keyed_inputs[input].key_format = keyings[input].format();
    }
  }
  for (const auto& [id, keying] : group_keyings_) {
    std::get<steps::GroupTable>(plan.nodes[id].step).key_format = keying.format();
  }
  for (TableId id = 0; id < tables_.size(); ++id) plan.tables[id].key_format = tables_[id].changes.keying.format();
  for (const auto& [name, store] : stores_) {
    const StoreSpec& spec = plan.stores.emplace(name, store.make()).first->second;
    require_fixed_keys(store.at, *spec.key_format);
    if (spec.definition.logged) check_name(store.at, "topic", changelog_topic(plan.options.application_id, name));
  }
  return plan;
}

StreamInfo keyed_as_wanted(const Origin& at, StreamInfo stream, const Keying& wanted) {
  if (!stream.rekeyed) {
    require_same_keys(at, stream.keying, wanted);
    return stream;
  }
  if (!wanted.fixed()) require_same_keys(at, Keying(stream.keying.fixed()), wanted);
  stream.keying = wanted;
  stream.rekeyed = false;
  return stream;
}

void require_same_windows(const Origin& at, const std::optional<Windows>& mine, const std::optional<Windows>& theirs) {
  if (same_windows(mine, theirs)) return;
  throw BuildError(at, mine && theirs ? "the two sides have different windows" : "only one side has windows",
                   "give both sides windows of the same kind and size");
}

}  // namespace millrace::topology
