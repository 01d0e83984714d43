#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "worker/engine/processors/entry_store.h"
#include "worker/engine/processors/tables.h"
#include "worker/engine/processors/time_queue.h"

// Tables that keep their rows' versions, as Kafka Streams' versioned stores do. history_layout.h has the bytes.
namespace millrace::processors {

// The earlier versions of one table's rows. The step that writes the rows has one, and passes on its own calls of
// `flush`, `resume` and `forget`.
class RowHistory {
 public:
  RowHistory(Context& context, const StoreSpec& rows, const History& history);

  // Makes `change`, whose value must be storable, a version of its row, and says whether it is `superseded`. If not,
  // the caller writes it to the table's own store. Returns false, and counts it as late, if the history does not reach
  // back to it. Throws expr::ValueError, with nothing changed.
  [[nodiscard]] bool place(std::string_view key, Record& change);

  [[nodiscard]] bool has_row(std::string_view key) { return rows_.get(key) != nullptr; }
  // That of the row, or of its deletion; or kNoTime.
  [[nodiscard]] Millis latest_time(std::string_view key);
  // Counts a change as late if the history does not reach back to `time`.
  [[nodiscard]] bool drops(Millis time);
  // For a step that writes the row itself: runs `update`, which may give it the timestamp `time`, or delete it. That
  // must not be before `latest_time`.
  void keep_around(std::string_view key, Millis time, const std::function<void()>& update);

  void flush() { removals_.rest(); }
  void resume();
  void forget(std::string_view key, Millis time);

 private:
  [[nodiscard]] Millis clock();
  [[nodiscard]] Millis time_after(std::string_view key, Millis time, Millis latest);
  void keep(std::string_view key, Millis time, const Value& stored);
  void keep_replaced(std::string_view key, Millis time);
  void keep_deletion(std::string_view key, Millis time);
  void remove_at(Millis end, std::string_view key, Millis time);
  void advance(Millis time);

  Context& context_;
  Millis history_;
  serde::FormatPtr row_format_;
  EntryStore rows_;
  EntryStore versions_;
  TimeQueue removals_;
};

// An aggregation without windows that keeps the versions of its results. One `of_table` drops no change, since it would
// never make up for that.
Factory keeping_versions(Factory aggregation, StoreSpec rows, History history, bool of_table);

// Gives the version at the timestamp of the probe. Before the history starts, that is only a row that has not changed.
TableView as_of_view(StoreSpec rows, History history);

}  // namespace millrace::processors
