#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "worker/plan/definitions.h"
#include "worker/plan/user_function.h"
#include "worker/plan/windows.h"

// What the nodes of a logical plan do. A step that has expressions lists them in `cel`.
namespace millrace::topology {

struct CallDefinition;

using TableId = std::size_t;  // Indexes LogicalPlan::tables.

enum class JoinType : std::uint8_t { kInner, kLeft, kOuter };

// What an aggregation computes, whatever its windows. `subtract` is needed only on a grouped table, and `merge` only
// for sessions.
struct Count {};
struct Reduce {
  Folder add;
  Folder subtract;
};
struct Fold {
  Function init;
  Folder add;
  Folder subtract;
  Joiner merge;
};
enum class FieldKind : std::uint8_t {
  kCount,
  kSum,
  kMin,
  kMax,
  kAvg,
  kFirst,
  kLast,
  kMinBy,
  kMaxBy,
  kTopN,
  kBottomN,
  kCountDistinct,
  kApproxCountDistinct,
  kPercentile,
  kCollect,
};
struct Field {
  std::string name;
  FieldKind kind = FieldKind::kCount;
  Function value;         // Empty for a count of records.
  Function by;            // kMinBy, kMaxBy, kTopN and kBottomN.
  Predicate where;        // Without it, the field takes every record.
  std::size_t limit = 1;  // How many values kTopN, kBottomN and kCollect give.
  double percent = 0;     // kPercentile.
};
using Fields = std::vector<Field>;
using AggregateFunction = std::variant<Count, Reduce, Fold, Fields>;

namespace steps {

// Topics.

struct ReadTopics {
  Source source;
  bool of_table = false;
  bool validates = false;       // Set by `validate_at_sources`.
  bool carries_change = false;  // Set by `carry_changes`.
  bool repartitioned = false;   // Set by `repartition_sources`.
  serde::FormatPtr key_format;  // The one in which the app writes these keys.
  [[nodiscard]] CelList cel() const { return source.timestamp.cel(); }
};

struct WriteTopic {
  Sink sink;
  bool session_keys = false;  // The layout of a windowed key.
  [[nodiscard]] CelList cel() const { return sink.route ? sink.route->name.cel() : CelList(); }
};

// A repartition that the user asked for. `place_repartitions` replaces it with the next two.
struct Repartition {
  std::optional<int> partitions;
  Partitioner partitioner;
};

struct WriteRepartition {
  std::string topic;
  serde::FormatPtr key_format;
  Partitioner partitioner;
  bool drops_null_keys = false;
  bool of_groups = false;  // Its parent sends changes that a later step subtracts.
  bool is_detour = false;  // Each record keeps its partition.
  bool combines = false;   // Set by `combine_counts`.
  [[nodiscard]] bool may_have_old_values() const { return of_groups || is_detour; }
};

struct ReadRepartition {
  std::string topic;
  serde::FormatPtr key_format;
  bool is_detour = false;
  bool only_counted = false;  // Set by `combine_counts`.
};

// Stateless steps on a stream. `apply` passes what becomes of one record to `out.forward`, and may throw
// expr::ValueError. A step says so if it `changes_key` or `sets_timestamps`. The passes and the engine need no more.
//
// An expression over the value usually fails on a tombstone. Unless the step is a filter, or cannot tell the key, the
// delete goes on all the same.

// Nothing if `compute` fails on a tombstone.
template <typename Compute>
auto unless_deleted(const Record& record, const Compute& compute) -> std::optional<decltype(compute(record))> {
  try {
    return compute(record);
  } catch (const expr::ValueError&) {
    if (!record.value.is_null()) throw;
    return std::nullopt;
  }
}

struct Filter {
  Predicate keep;
  [[nodiscard]] CelList cel() const { return keep.cel(); }
  void apply(const Record& record, auto& out) const {
    if (keep(record)) out.forward(record);
  }
};

// Also `set`.
struct MapValues {
  Function map;
  [[nodiscard]] CelList cel() const { return map.cel(); }
  void apply(const Record& record, auto& out) const {
    if (!record.value.is_null()) return out.forward(record.with_value(map(record)));
    const std::optional<Value> value = unless_deleted(record, map);
    out.forward(value ? record.with_value(*value) : record.as_bare_delete());
  }
};

struct Peek {
  Action look;
  [[nodiscard]] CelList cel() const { return look.cel(); }
  void apply(const Record& record, auto& out) const {
    const auto looked = unless_deleted(record, [this](const Record& seen) {
      look(seen);
      return true;
    });
    out.forward(looked ? record : record.as_bare_delete());
  }
};

// Also `selectKey`. Each function may be empty, and each sees the record as it arrived. A new key ends its window.
struct Map {
  Function key;
  Function value;
  Function headers;  // Gives a map of strings, bytes or nulls, which replaces the headers.
  TimeFunction timestamp;

  [[nodiscard]] CelList cel() const { return cel_of(key, value, headers, timestamp); }
  [[nodiscard]] bool changes_key() const { return static_cast<bool>(key); }
  [[nodiscard]] bool sets_timestamps() const { return static_cast<bool>(timestamp); }
  void apply(const Record& record, auto& out) const {
    Record mapped{.key = key ? key(record) : record.key,
                  .value = value ? Value() : record.value,
                  .timestamp = record.timestamp,
                  .headers = record.headers,
                  .origin = record.origin,
                  .only_deletes = record.only_deletes};
    if (!key) mapped.window = record.window;
    OwnedHeaders replaced;
    if (value || timestamp || headers) map_the_rest(record, mapped, replaced);
    out.forward(mapped);
  }
  // `mapped` may come to point to `replaced`.
  void map_the_rest(const Record& record, Record& mapped, OwnedHeaders& replaced) const;
};

// Leaves all other headers as they are. One that is set takes the place of the first of its name, and the later ones
// go. Each function sees the record as it arrived, and gives a string, bytes or null.
struct EditHeaders {
  struct Setting {
    std::string name;
    Function value;
  };
  std::vector<Setting> set;
  std::vector<std::string> remove;

  [[nodiscard]] CelList cel() const;
  void apply(const Record& record, auto& out) const {
    OwnedHeaders headers;
    out.forward(edited(record, headers));
  }
  // The result may point to `headers`.
  [[nodiscard]] Record edited(const Record& record, OwnedHeaders& headers) const;
};

// Forwards to the child of the first condition that holds. An empty condition always holds. A delete also goes to each
// earlier branch whose condition fails on it, since its row may have gone there.
struct Branch {
  std::vector<Predicate> conditions;
  [[nodiscard]] CelList cel() const;
  void apply(const Record& record, auto& out) const {
    bool has_failed = false;
    for (std::size_t child = 0; child < conditions.size(); ++child) {
      const std::optional<bool> holds = conditions[child] ? unless_deleted(record, conditions[child]) : true;
      if (holds == false) continue;
      if (holds && !has_failed) return out.forward_to(child, record);
      out.forward_to(child, record.as_bare_delete());
      if (holds) return;
      has_failed = true;
    }
  }
};

// The one child of a Branch for each of its conditions.
struct BranchStart {
  void apply(const Record& record, auto& out) const { out.forward(record); }
};

struct Merge {
  bool mixes_key_formats = false;  // Equal keys then lie in different partitions.
  [[nodiscard]] bool changes_key() const { return mixes_key_formats; }
  void apply(const Record& record, auto& out) const { out.forward(record); }
};

struct ToStream {
  void apply(const Record& change, auto& out) const {
    if (change.old_value.is_null()) {
      out.forward(change);
    } else {
      out.forward(change.with_value(change.value));
    }
  }
};

// Other steps on a stream.

// `each` gives a list, or null for none. `key` and `value` see one item of it; without them the key stays and the
// item is the value. A failure on any item sends none of them.
struct FlatMap {
  Function each;
  ItemFunction key;
  ItemFunction value;
  [[nodiscard]] CelList cel() const { return cel_of(each, key, value); }
};

// Per key, drops a record whose id was let through within `within` of its timestamp.
struct Dedupe {
  Function id;
  Millis within = 0;
  std::string store;
  [[nodiscard]] CelList cel() const { return id.cel(); }
};

// Holds each record until stream time is `grace` past it.
struct Sort {
  Millis grace = 0;
  std::string buffer;
};

// State for each key. The functions that emit give a list, or null for none.
struct Stateful {
  struct Timeout {
    Millis after = 0;
    bool by_wall_clock = false;
    Folder emit;  // Sees the state, and a record that has only a key and a timestamp. It may be empty.
  };
  Function init;  // Without it, a new key's state is null.
  Folder update;  // Null deletes the state.
  Joiner emit;    // Sees the new state and the previous one. Without it, the new state is sent.
  std::optional<Timeout> timeout;
  std::string store;  // The builder names these two.
  std::string timers;
  [[nodiscard]] CelList cel() const { return cel_of(init, update, emit, timeout ? timeout->emit : Folder()); }
};

// Asks an HTTP service about each record. Those that wait for their answers are kept in `store`.
struct Call {
  std::shared_ptr<const CallDefinition> definition;
  std::string store;
  [[nodiscard]] CelList cel() const;
};

struct Process {
  decltype(UserStep::make) make;  // Empty if only spec.image has the processor.
  bool keeps_key = false;
};

// Steps that yield `table`. The builder copies `lifetime` from the options of its store.

// After a table's topic, `toTable`, and the end of a foreign-key join.
struct TableSource {
  TableId table = 0;
  bool needs_order = false;  // One key's rows may come from several partitions.
  Lifetime lifetime;
};

struct TableFilter {
  TableId table = 0;
  Predicate keep;
  Lifetime lifetime;
  [[nodiscard]] CelList cel() const { return keep.cel(); }
};

struct TableMapValues {
  TableId table = 0;
  Function map;
  Lifetime lifetime;
  [[nodiscard]] CelList cel() const { return map.cel(); }
};

struct Aggregate {
  enum class Input : std::uint8_t {
    kStream,
    kWindowedStream,  // Its records stay in the windows that they have.
    kGroupedTable,
  };
  TableId table = 0;
  Input input = Input::kStream;
  AggregateFunction function;
  std::optional<Windows> windows;
  std::vector<Folder> cogrouped;  // In a cogroup, which is a Fold: the `add` of each port, in place of its own.
  Lifetime lifetime;
  std::string values_store;  // Empty unless a field keeps rows there. See fields.h.
  [[nodiscard]] CelList cel() const;
};

struct Suppress {
  TableId table = 0;
  std::string buffer;
  std::optional<Millis> time_limit;  // Without one, it waits until the window closes.
  bool windows_stay_closed = false;  // Its parent never changes a window that has closed.
};

// Re-keys a table's changes for an Aggregate. `value` may be empty.
struct GroupTable {
  Function key;
  Function value;
  serde::FormatPtr key_format;
  TableId table = 0;             // The one whose changes it takes.
  bool identifies_rows = false;  // An aggregate needs Record::row_id.
  [[nodiscard]] CelList cel() const { return cel_of(key, value); }
};

// Joins. Where there are two inputs, the left one is port 0 and the right one port 1.

struct StreamJoin {
  JoinType type = JoinType::kInner;
  JoinWindow window;
  Joiner joiner;
  std::string left_store;
  std::string right_store;
  std::string pending_store;
  [[nodiscard]] CelList cel() const { return joiner.cel(); }
};

struct StreamTableJoin {
  JoinType type = JoinType::kInner;
  TableId right = 0;
  Joiner joiner;
  bool ignores_window = false;  // The records may have windows, and the table has none.
  bool passes_deletes = false;  // Set by `keep_deletes`.
  std::optional<Millis> grace;  // Records wait that long in `buffer` for late versions.
  std::string buffer;
  [[nodiscard]] CelList cel() const { return joiner.cel(); }
};

struct GlobalTableJoin {
  JoinType type = JoinType::kInner;
  std::string store;
  Function key;  // Without it, the record's own.
  Joiner joiner;
  bool passes_deletes = false;  // Set by `keep_deletes`.
  [[nodiscard]] CelList cel() const { return cel_of(key, joiner); }
};

// The parents of `table` are its sides.
struct TableJoin {
  // The sides come from one source, so one change can reach the join through both.
  struct Diamond {
    bool left_is_suppressed = false;  // A lookup in that side reads through a suppression.
    bool right_is_suppressed = false;
  };
  TableId table = 0;
  JoinType type = JoinType::kInner;
  Joiner joiner;
  std::optional<Diamond> diamond;  // Set by `find_diamonds`.
  Lifetime lifetime;
  [[nodiscard]] CelList cel() const { return joiner.cel(); }
};

// A foreign-key join is three steps and a TableSource. The first two change the key:
//
//   left table -> subscribe -> respond -> resolve -> TableSource
//
// The right table feeds port 1 of `respond`. In an inner join the left table feeds port 1 of `resolve`.
struct ForeignKeyJoin {
  JoinType type = JoinType::kInner;
  Function foreign_key;
  Joiner joiner;
  TableId left = 0;
  TableId right = 0;
  std::string subscriptions;  // The store of `respond`.
};
struct ForeignKeySubscribe {
  ForeignKeyJoin join;
  [[nodiscard]] CelList cel() const { return join.foreign_key.cel(); }
};
struct ForeignKeyRespond {
  ForeignKeyJoin join;
};
struct ForeignKeyResolve {
  ForeignKeyJoin join;
  [[nodiscard]] CelList cel() const { return join.joiner.cel(); }
};

using Any =
    std::variant<ReadTopics, WriteTopic, Repartition, WriteRepartition, ReadRepartition, Filter, MapValues, Peek, Map,
                 EditHeaders, Branch, BranchStart, Merge, ToStream, FlatMap, Dedupe, Call, Sort, Stateful, Process,
                 TableSource, TableFilter, TableMapValues, Aggregate, Suppress, GroupTable, StreamJoin, StreamTableJoin,
                 GlobalTableJoin, TableJoin, ForeignKeySubscribe, ForeignKeyRespond, ForeignKeyResolve>;

// What `apply` may ask of its `out`.
struct Children {
  void forward(const Record& /*record*/) {}
  void forward_to(std::size_t /*child*/, const Record& /*record*/) {}
};

template <typename Step>
concept Stateless = requires(const Step& step, const Record& record, Children& out) { step.apply(record, out); };

}  // namespace steps
}  // namespace millrace::topology
