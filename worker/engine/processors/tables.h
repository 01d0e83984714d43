#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "worker/engine/processors/processor.h"
#include "worker/plan/stores.h"
#include "worker/serde/format.h"

namespace millrace::processors {

using topology::StoreSpec;

// A stored row as users see it: without the working state that some `fields` keep beside their results.
Value visible_row(const Value& stored);

struct Row {
  Value value;  // Null when the table has no such row. It borrows from no store.
  Millis timestamp = kNoTime;
};

// Looks rows up in a table, which need not have a store of its own.
class TableReader {
 public:
  virtual ~TableReader() = default;
  // By the key and the window of `probe`.
  virtual Row get(const Record& probe) = 0;

  // A step stores a change before it sends it on, so `get` can show one that has not reached the reader yet. This gives
  // the row without any change that is still on its way. It needs one call of `keep_rows_before` at the start.
  virtual Row get_before(const Record& probe) { return get(probe); }
  virtual void keep_rows_before() {}

  // A row that a step fails on reads as absent. For rows that have never been through that step, this hears of it.
  using OnFailure = std::function<void(const Record& row, const expr::ValueError& error)>;
  virtual void report_failures(const OnFailure& /*report*/) {}
};
// The context is that of the processor that reads.
using TableView = std::function<std::unique_ptr<TableReader>(Context&)>;

TableView stored_view(StoreSpec store);  // Any kind of store, a global table's too.
// A row that the function fails on reads as absent: `onError` took it when it arrived.
TableView filtered_view(TableView parent, Predicate keep);
TableView mapped_view(TableView parent, Function map);
// Lets a windowed record find its key's row in a table that has no windows.
TableView by_plain_key(TableView table);
// Gives a key that is looked up the type that the table's own keys have, which is the one that `key_format` reads.
TableView by_own_key_type(TableView table, serde::FormatPtr key_format);

struct History {
  Millis length = 0;
  StoreSpec versions;  // From `buffer_store`.
};

// How a step that yields a table hands it on. A windowed table needs a window or session store.
struct TableOutput {
  std::optional<StoreSpec> store;  // Where it is materialised.
  bool sends_old_values = false;   // Without a store, the step's parents must send them too.
  std::optional<History> history;  // Needs a store.
  bool has_versions = false;       // It or its parent has a history, so no delete may be left out.
};

// A table's source, `toTable`, and the end of a foreign-key join. Old values need a store.
Factory table_source(TableOutput output);
// A step that sends old values leaves out a change from no row to no row.
Factory table_filter(Predicate keep, TableOutput output);
Factory table_map_values(Function map, TableOutput output);
// Re-keys a table's changes, which must carry old values, and keeps their window. `value` may be empty.
// With `row_key_format`, that of the table's own keys, each change gets its Record::row_id.
Factory table_group_by(Function key, Function value, serde::FormatPtr key_format, serde::FormatPtr row_key_format = {});

}  // namespace millrace::processors
