#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "worker/engine/processors/processor.h"
#include "worker/engine/processors/tables.h"

// A join with two inputs is one processor: the left parent feeds `process`, and the right one `process_right`.
namespace millrace::processors {

enum class JoinType : std::uint8_t { kInner, kLeft, kOuter };

// A left record at time t meets the right ones from t - before to t + after.
struct JoinWindow {
  Millis before = 0;
  Millis after = 0;
  Millis grace = 0;
};

StoreSpec join_side_store(std::string name, serde::FormatPtr key_format, serde::FormatPtr value_format,
                          const JoinWindow& window);
// Holds the records that wait for a partner, and unfinished work.
StoreSpec join_pending_store(std::string name, serde::FormatPtr key_format);

struct StreamJoin {
  JoinType type = JoinType::kInner;
  JoinWindow window;
  Joiner joiner;
  StoreSpec left;
  StoreSpec right;
  StoreSpec pending;  // Every type needs it.
};
Step join_streams(StreamJoin join);

// A stream with a table, by the record's key; or with a global table, by `key`. One input; inner or left.
Step join_stream_to_table(JoinType type, TableView table, Function key, Joiner joiner);

// Both parents must send old values if the result does. So must the left of a left join, and both of an outer join.
struct TableJoin {
  JoinType type = JoinType::kInner;
  TableView left;
  TableView right;
  Joiner joiner;

  // For sides that come from one source, so that one change can reach the join through both.
  struct Diamond {
    serde::FormatPtr key_format;
    // Whether that side's view reads through a suppression.
    bool left_is_suppressed = false;
    bool right_is_suppressed = false;
  };
  std::optional<Diamond> diamond;
};
Step join_tables(TableJoin join, TableOutput output);
TableView joined_view(TableJoin join);  // For a result without a store.

// A foreign-key join, inner or left, is three steps and two repartition topics, whose values need the exact format:
//
//   left table -> subscribe -> topic keyed like the right table -> respond <- right table (process_right)
//   respond -> topic keyed like the left table -> resolve -> table_source
//
// In an inner join the left table also feeds `resolve` (process_right). It must send old values. Both topics carry null
// keys, and the second honours Record::partition.
struct ForeignKeyJoin {
  JoinType type = JoinType::kInner;
  Function foreign_key;
  Joiner joiner;
  TableView left;
  TableView right;
  serde::FormatPtr left_key_format;
  StoreSpec subscriptions;  // From `subscription_store`, in the right table's sub-topology.
};
StoreSpec subscription_store(std::string name, serde::FormatPtr right_key_format);
Step foreign_key_subscribe(ForeignKeyJoin join);
Step foreign_key_respond(ForeignKeyJoin join);
Step foreign_key_resolve(ForeignKeyJoin join);

}  // namespace millrace::processors
