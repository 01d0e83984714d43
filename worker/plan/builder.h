#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/joins.h"
#include "worker/engine/processors/streams.h"
#include "worker/plan/definitions.h"

// The one way to make a Graph, for manifests and for C++ alike. Handles are cheap values, valid until `build`.
// Any call may throw BuildError. As in Kafka Streams, the order of the calls decides which tables send old values.
namespace millrace::topology {

class Graph;
class Draft;
class Stream;
class Table;
struct GroupInfo;
struct StreamInfo;
struct TableInfo;

// Records by key, and perhaps by window, that wait for an aggregation.
class Grouped {
 public:
  // Streams only. `late` gets the records that come after their windows have closed.
  [[nodiscard]] Grouped window(const Origin& at, const processors::Windows& windows,
                               std::optional<Sink> late = std::nullopt) const;
  Table count(const Origin& at, StoreOptions store) const;
  // The caller sees to it that `aggregation` can subtract if `of_table`, and merge if the windows are sessions.
  Table aggregate(const Origin& at, processors::AggregationPtr aggregation, const StoreOptions& store) const;

  [[nodiscard]] bool of_table() const;
  [[nodiscard]] bool opens_windows() const;  // Whether they come from `window`, not from an earlier aggregation.
  [[nodiscard]] std::optional<processors::Windows> windows() const;

 private:
  friend class Stream;
  friend class Table;
  Grouped(Draft* draft, std::shared_ptr<GroupInfo> info) : draft_(draft), info_(std::move(info)) {}
  Draft* draft_;
  std::shared_ptr<GroupInfo> info_;
};

class GlobalTableHandle {
 private:
  friend class Builder;
  friend class Stream;
  explicit GlobalTableHandle(std::size_t index) : index_(index) {}
  std::size_t index_;
};

class Stream {
 public:
  Stream filter(const Origin& at, processors::Predicate keep) const;
  Stream map_values(const Origin& at, processors::Function map) const;  // Also `set`.
  Stream peek(const Origin& at, std::function<void(const Record&)> look) const;
  Stream map(const Origin& at, processors::Mapping mapping) const;  // Also `selectKey`.
  // Without `key` it is `flatMapValues`.
  Stream flat_map(const Origin& at, processors::Function each, processors::ItemFunction key,
                  processors::ItemFunction value) const;
  // One stream for each predicate. An empty predicate always holds.
  std::vector<Stream> branch(const Origin& at, std::vector<processors::Predicate> branches) const;
  Stream merge(const Origin& at, const std::vector<Stream>& others) const;
  Stream repartition(const Origin& at, std::optional<int> partitions, Partitioner partitioner = {}) const;
  Stream dedupe(const Origin& at, processors::Function id, Millis within, const StoreOptions& store) const;
  Stream process(const Origin& at, UserStep step) const;
  void to(const Origin& at, Sink sink) const;

  Table to_table(const Origin& at, const StoreOptions& store) const;
  [[nodiscard]] Grouped group_by_key(const Origin& at) const;
  // The repartition topic takes the name of this step, or else that of the aggregation's store.
  Grouped group_by(const Origin& at, processors::Function key, serde::FormatPtr key_format = nullptr) const;

  // `store.name` is the start of the names of the join's stores.
  Stream join(const Origin& at, const Stream& other, processors::JoinType type, const processors::JoinWindow& window,
              processors::Joiner joiner, const StoreOptions& store) const;
  Stream join(const Origin& at, const Table& table, processors::JoinType type, processors::Joiner joiner) const;
  // Without `key`, by the record's own.
  Stream join(const Origin& at, GlobalTableHandle table, processors::JoinType type, processors::Function key,
              processors::Joiner joiner) const;

  // Fixes the format of a changed key, which otherwise is that of the flow it joins, or `string`.
  [[nodiscard]] Stream keyed_as(serde::FormatPtr key_format) const;
  // Those that its records still carry.
  [[nodiscard]] std::optional<processors::Windows> windows() const;

 private:
  friend class Builder;
  friend class Table;
  Stream(Draft* draft, StreamInfo info);
  Draft* draft_;
  std::shared_ptr<const StreamInfo> info_;
};

class Table {
 public:
  Table filter(const Origin& at, processors::Predicate keep, const StoreOptions& store = {}) const;
  Table map_values(const Origin& at, processors::Function map, const StoreOptions& store = {}) const;
  Stream to_stream(const Origin& at) const;  // Also what a table's `to` goes through.
  // `value` may be empty.
  Grouped group_by(const Origin& at, processors::Function key, processors::Function value = {},
                   serde::FormatPtr key_format = nullptr) const;

  Table suppress_until_window_closes(const Origin& at, const StoreOptions& store = {}) const;
  Table suppress_for(const Origin& at, Millis time_limit, const StoreOptions& store = {}) const;

  Table join(const Origin& at, const Table& other, processors::JoinType type, processors::Joiner joiner,
             const StoreOptions& store) const;
  Table join_by_foreign_key(const Origin& at, const Table& other, processors::JoinType type,
                            processors::Function foreign_key, processors::Joiner joiner,
                            const StoreOptions& store) const;

  [[nodiscard]] std::optional<processors::Windows> windows() const;

 private:
  friend class Builder;
  friend class Grouped;
  friend class Stream;
  Table(Draft* draft, TableInfo* info) : draft_(draft), info_(info) {}
  Draft* draft_;
  TableInfo* info_;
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

  // May be called again, with other options.
  [[nodiscard]] std::shared_ptr<const Graph> build(AppOptions options) const;

 private:
  std::unique_ptr<Draft> draft_;
};

}  // namespace millrace::topology
