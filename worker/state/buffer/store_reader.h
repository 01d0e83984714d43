#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/state/engines/store_unavailable.h"
#include "worker/state/schema/changelog.h"
#include "worker/state/schema/store_definition.h"

namespace millrace::state {

// An EntryId that owns its key.
struct RowId {
  std::string key;
  Millis time = 0;
  std::int64_t tail = 0;
  [[nodiscard]] EntryId view() const { return {key, time, tail}; }
  auto operator<=>(const RowId&) const = default;
};

struct Row {
  RowId id;
  std::string value;  // As in the changelog.
  Millis timestamp = 0;
  bool operator==(const Row&) const = default;
};

// Every bound is inclusive.
struct RowRange {
  std::optional<std::string> from_key;
  std::optional<std::string> to_key;
  // Windows that start in this range, or sessions that overlap it. A key-value store ignores them.
  Millis from_time = kEarliest;
  Millis to_time = kLatest;
  std::optional<RowId> after;  // The last row of the previous page.
  std::size_t max_rows = 1000;
  std::size_t max_bytes = std::size_t{1} << 20U;  // The row that passes this is the page's last.
};

struct RowPage {
  std::vector<Row> rows;  // In the order of their ids.
  bool more = false;
};

// Reads one store's committed data. Threads may share it, while another drives, wipes or closes the TaskState.
// `get`, `read` and `position` throw StoreUnavailable once it has closed.
class StoreReader {
 public:
  virtual ~StoreReader() = default;
  [[nodiscard]] virtual const StoreDefinition& definition() const = 0;

  // Grows whenever the data changes, and takes no lock. What was read after a call still holds while later calls give
  // the same number.
  [[nodiscard]] virtual std::uint64_t changes() const = 0;

  [[nodiscard]] virtual StorePosition position() const = 0;

  // For key-value stores. Fills `value` and returns its timestamp, if there is such a key.
  virtual std::optional<Millis> get(std::string_view key, std::string& value) const = 0;

  // Every row was committed, but a page that takes long to fill may span commits, since it does not hold them up.
  [[nodiscard]] virtual RowPage read(const RowRange& range) const = 0;
};

}  // namespace millrace::state
