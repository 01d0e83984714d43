#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "worker/plan/steps.h"

// The one way to write a logical plan, for manifests and for C++ alike. It adds a typed node for each step, checks key
// formats, windows and the names of stores, and leaves the rest to the passes. Handles are cheap values, valid while
// their Builder lives. Any call may throw BuildError. As in Kafka Streams, the order of the calls decides which tables
// send old values.
namespace millrace::topology {

class BuilderState;
class Graph;
class Stream;
class Table;
struct GroupInfo;
struct LogicalPlan;
struct StreamInfo;

struct CogroupInput;

// Records by key, and perhaps by window, that wait for an aggregation.
class Grouped {
 public:
  // Streams only. `late` gets the records that come after their windows have closed.
  [[nodiscard]] Grouped window(const Origin& at, const Windows& windows, std::optional<Sink> late = std::nullopt) const;
  Table count(const Origin& at, StoreOptions store) const;
  // The caller sees to it that `function` can subtract if `of_table`, and merge if the windows are sessions.
  Table aggregate(const Origin& at, AggregateFunction function, const StoreOptions& store) const;
  // One aggregate of several streams, in these windows. The first input must have these records. `function.add` is
  // empty.
  Table cogroup(const Origin& at, Fold function, const std::vector<CogroupInput>& inputs,
                const StoreOptions& store) const;
  [[nodiscard]] bool has_records_of(const Grouped& other) const;

  [[nodiscard]] bool of_table() const;
  [[nodiscard]] bool opens_windows() const;  // Whether they come from `window`, not from an earlier aggregation.
  [[nodiscard]] std::optional<Windows> windows() const;

 private:
  friend class Stream;
  friend class Table;
  Grouped(BuilderState* state, GroupInfo info);
  BuilderState* state_;
  std::shared_ptr<const GroupInfo> info_;
};

struct CogroupInput {
  std::string name;  // Its repartition topic is called after the store and this, unless its grouping has a name.
  Grouped records;
  Folder add;
};

class GlobalTableHandle {
 private:
  friend class Builder;
  friend class Stream;
  explicit GlobalTableHandle(std::string store) : store_(std::move(store)) {}
  std::string store_;
};

class Stream {
 public:
  // Adds a step that has no store and no other input, such as a Filter, Map or FlatMap.
  Stream then(const Origin& at, steps::Any step) const;
  // One stream for each condition. An empty condition always holds.
  std::vector<Stream> branch(const Origin& at, std::vector<Predicate> conditions) const;
  Stream merge(const Origin& at, const std::vector<Stream>& others) const;
  Stream repartition(const Origin& at, std::optional<int> partitions, Partitioner partitioner = {}) const;
  Stream dedupe(const Origin& at, Function id, Millis within, const StoreOptions& store) const;
  // `late` gets the records that are more than `grace` behind.
  Stream sort(const Origin& at, Millis grace, std::optional<Sink> late, const StoreOptions& store) const;
  Stream stateful(const Origin& at, steps::Stateful step, const StoreOptions& store) const;
  Stream call(const Origin& at, CallDefinition definition, const StoreOptions& store) const;
  Stream process(const Origin& at, UserStep step) const;
  void to(const Origin& at, Sink sink) const;

  Table to_table(const Origin& at, const StoreOptions& store) const;
  [[nodiscard]] Grouped group_by_key(const Origin& at) const;
  // The repartition topic takes the name of this step, or else that of the aggregation's store.
  Grouped group_by(const Origin& at, Function key, serde::FormatPtr key_format = nullptr) const;

  // `store.name` is the start of the names of the join's stores.
  Stream join(const Origin& at, const Stream& other, JoinType type, const JoinWindow& window, Joiner joiner,
              const StoreOptions& store) const;
  Stream join(const Origin& at, const Table& table, JoinType type, Joiner joiner) const;
  // With a table that has history: each record waits for `grace` in `store`.
  Stream join(const Origin& at, const Table& table, JoinType type, Millis grace, Joiner joiner,
              const StoreOptions& store) const;
  // Without `key`, by the record's own.
  Stream join(const Origin& at, const GlobalTableHandle& table, JoinType type, Function key, Joiner joiner) const;

  // Fixes the format of a changed key, which otherwise is that of the flow it joins, or `string`.
  [[nodiscard]] Stream keyed_as(serde::FormatPtr key_format) const;
  // Those that its records still carry.
  [[nodiscard]] std::optional<Windows> windows() const;

 private:
  friend class Builder;
  friend class Table;
  Stream(BuilderState* state, StreamInfo info);
  BuilderState* state_;
  std::shared_ptr<const StreamInfo> info_;
};

class Table {
 public:
  Table filter(const Origin& at, Predicate keep, const StoreOptions& store = {}) const;
  Table map_values(const Origin& at, Function map, const StoreOptions& store = {}) const;
  Stream to_stream(const Origin& at) const;  // Also what a table's `to` goes through.
  // `value` may be empty.
  Grouped group_by(const Origin& at, Function key, Function value = {}, serde::FormatPtr key_format = nullptr) const;

  Table suppress_until_window_closes(const Origin& at, const StoreOptions& store = {}) const;
  Table suppress_for(const Origin& at, Millis time_limit, const StoreOptions& store = {}) const;

  Table join(const Origin& at, const Table& other, JoinType type, Joiner joiner, const StoreOptions& store) const;
  // `partitioner` gives the partition of `other` that has a key, if murmur2 does not.
  Table join_by_foreign_key(const Origin& at, const Table& other, JoinType type, Function foreign_key, Joiner joiner,
                            const StoreOptions& store, Partitioner partitioner = {}) const;

  [[nodiscard]] std::optional<Windows> windows() const;

 private:
  friend class Builder;
  friend class Grouped;
  friend class Stream;
  Table(BuilderState* state, TableId id) : state_(state), id_(id) {}
  [[nodiscard]] Table suppress(const Origin& at, steps::Suppress step, const StoreOptions& store) const;
  BuilderState* state_;
  TableId id_;
};

class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  Stream stream(const Origin& at, Source source);
  Table table(const Origin& at, Source source, const StoreOptions& store);
  GlobalTableHandle global_table(const Origin& at, Source source, const StoreOptions& store);

  // The steps as they were written, before any pass. Both may be called again, with other options.
  [[nodiscard]] LogicalPlan logical_plan(AppOptions options) const;
  [[nodiscard]] std::shared_ptr<const Graph> build(AppOptions options) const;

 private:
  std::unique_ptr<BuilderState> state_;
};

}  // namespace millrace::topology
