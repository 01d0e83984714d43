#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "worker/engine/processors/processor.h"
#include "worker/engine/processors/tables.h"
#include "worker/plan/steps.h"

namespace millrace::processors {

using topology::Field;
using topology::FieldKind;
using topology::WindowKind;
using topology::Windows;

// What an aggregation computes, whatever its windows. Threads share it.
class Aggregation;
using AggregationPtr = std::shared_ptr<const Aggregation>;

// `subtract` is needed only on a grouped table, and `merge` only for sessions.
AggregationPtr counting();
AggregationPtr reducing(Folder add, Folder subtract);
AggregationPtr folding(Function init, Folder add, Folder subtract, Joiner merge);

AggregationPtr by_fields(std::vector<Field> fields);
// For `aggregate_table`.
AggregationPtr by_fields_of_table(std::vector<Field> fields);

struct Aggregate {
  AggregationPtr aggregation;
  StoreSpec store;                 // Read it with `stored_view`.
  std::optional<Windows> windows;  // On a grouped table: those that its records already have.
  bool sends_old_values = false;
  std::optional<StoreSpec> values;  // From `values_store`, where a field keeps rows.
  bool shares_store = false;        // Whether another step reads or writes `store`.
};
Factory aggregate_stream(Aggregate aggregate);
Factory aggregate_windowed_stream(Aggregate aggregate);  // Records stay in the windows that they have.
Factory aggregate_table(Aggregate aggregate);            // Takes what `table_group_by` sends.

// Suppression holds a table's changes in a key-value store, which `buffer_store` gives. The parent must send old
// values.
Factory suppress_until_window_closes(const Windows& windows, StoreSpec buffer);
Factory suppress_for(Millis time_limit, std::optional<Windows> windows, StoreSpec buffer);
TableView suppressed_view(TableView parent, std::optional<Windows> windows, StoreSpec buffer);

}  // namespace millrace::processors
