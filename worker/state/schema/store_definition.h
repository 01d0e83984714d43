#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "worker/state/schema/store_schema.h"

namespace millrace::state {

class ByteStore;

enum class StoreEngine : std::uint8_t { kRocksDb, kMemory };

// One store of an app.
struct StoreDefinition {
  std::string name;  // Unique in the app. The changelog is <applicationId>-<storage name>-changelog.
  StoreKind kind = StoreKind::kKeyValue;
  StoreEngine engine = StoreEngine::kRocksDb;
  bool logged = true;  // Whether it has a changelog.

  // Timed stores only.
  Millis retention_ms = 0;
  Millis window_size_ms = 0;
  Millis lead_ms = 0;             // How far ahead of the watermark it may be written. Entries expire that much later.
  bool keeps_duplicates = false;  // Several values per key and time, as a stream-stream join needs.
  bool indexed_by_time = true;    // Whether `by_time` scans work. It costs a second write for each new entry.

  // Only for the rows of a table that has them. Other stores hold its expiry times and its earlier versions.
  std::optional<Millis> ttl_ms;
  std::optional<Millis> history_ms;

  // The formats' names, for queries and for telling whether stored state still fits a changed app.
  std::string key_format;
  std::string value_format;
  std::string windows;  // The step's windows in words, since two of one size can still differ in where they start.

  std::string renamed_from;  // As the user gave it.
  // These two come from the app's record, as api::Lineage has them.
  std::string stored_as;
  std::string fill;

  // A user's own engine, which takes the place of `engine`. It is called once per task with a folder that is its own,
  // or with an empty string where there is no disk. Threads may call it at once.
  std::function<std::unique_ptr<ByteStore>(const std::string& folder)> open_engine;

  // What its changelog and its data on the disk are named after.
  [[nodiscard]] const std::string& storage_name() const { return stored_as.empty() ? name : stored_as; }
  // Ask this in place of comparing `kind`.
  [[nodiscard]] const StoreSchema& schema() const { return schema_of(kind); }
  // Empty unless the store is timed.
  [[nodiscard]] std::optional<WindowBounds> window_of(const EntryId& id) const {
    return schema().window_of(id, window_size_ms);
  }
};

}  // namespace millrace::state
