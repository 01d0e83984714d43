#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "worker/state/buffer/entry_cache.h"

namespace millrace::state {

// Each record of a session aggregation looks for its key's sessions, and a key has few. Remembering which they are
// saves a seek in the engine per record.
class SessionLists {
 public:
  using ScanAll = std::function<std::unique_ptr<Cursor>(std::string_view key)>;
  // Reads `store`, which must outlive this, and adds what it allocates to `buffered_bytes`.
  SessionLists(Store& store, ScanAll scan_all, std::size_t& buffered_bytes);

  // As Store::scan_key. Null if the key has too many sessions to list.
  std::unique_ptr<Cursor> scan(std::string_view key, Millis from, Millis to, std::int64_t max_tail,
                               Direction direction);

  // Call when a session appears or goes.
  void update(const Entry& session);

  void trim(std::size_t max_bytes) {
    lists_.begin_period();
    lists_.trim(max_bytes, kEarliest);
  }
  void clear() { lists_.clear(); }

 private:
  struct List;
  class ListCursor;

  List& load(std::string_view key);
  void update_size(List& list);

  Store& store_;
  ScanAll scan_all_;
  std::size_t& buffered_bytes_;
  EntryCache lists_;
};

}  // namespace millrace::state
