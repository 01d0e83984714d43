#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/engine/processors/processor.h"
#include "worker/engine/processors/tables.h"

namespace millrace::processors {

// What an aggregation computes, whatever its windows. Threads share it.
class Aggregation;
using AggregationPtr = std::shared_ptr<const Aggregation>;

// `subtract` is needed only on a grouped table, and `merge` only for sessions.
AggregationPtr counting();
AggregationPtr reducing(Folder add, Folder subtract);
AggregationPtr folding(Function init, Folder add, Folder subtract, Joiner merge);

enum class FieldKind : std::uint8_t { kCount, kSum, kMin, kMax, kAvg, kFirst, kLast, kMinBy, kMaxBy };
struct Field {
  std::string name;
  FieldKind kind = FieldKind::kCount;
  Function value;  // Empty for a count of records.
  Function by;     // kMinBy and kMaxBy.
};
// On a grouped table only kCount, kSum and kAvg will do.
AggregationPtr by_fields(std::vector<Field> fields);

enum class WindowKind : std::uint8_t { kHopping, kSliding, kSession };
struct Windows {
  WindowKind kind = WindowKind::kHopping;
  Millis size = 0;     // Of a session, the gap.
  Millis advance = 0;  // kHopping only. Windows tumble when it equals `size`.
  Millis grace = 0;
  std::optional<Millis> retention;  // By default the least that will do.
};

// One record updates every window that holds it, so their number has a limit.
inline constexpr Millis kMaxWindowsPerRecord = 10'000;
// What is wrong with them and the remedy, or nothing. The functions below need windows that pass.
std::optional<std::string> check_windows(const Windows& windows);

// The store of any windowed table: an aggregation's, or that of a later step.
StoreSpec windowed_store(std::string name, serde::FormatPtr key_format, serde::FormatPtr value_format,
                         const Windows& windows);

struct Aggregate {
  AggregationPtr aggregation;
  StoreSpec store;                 // Read it with `stored_view`.
  std::optional<Windows> windows;  // On a grouped table: those that its records already have.
  bool sends_old_values = false;
};
Step aggregate_stream(Aggregate aggregate);
Step aggregate_windowed_stream(Aggregate aggregate);  // Records stay in the windows that they have.
Step aggregate_table(Aggregate aggregate);            // Takes what `table_group_by` sends.

// Suppression holds a table's changes in a key-value store, which `buffer_store` gives. The parent must send old
// values.
StoreSpec buffer_store(std::string name, serde::FormatPtr key_format);
Step suppress_until_window_closes(const Windows& windows, StoreSpec buffer);
Step suppress_for(Millis time_limit, std::optional<Windows> windows, StoreSpec buffer);
TableView suppressed_view(TableView parent, std::optional<Windows> windows, StoreSpec buffer);

}  // namespace millrace::processors
