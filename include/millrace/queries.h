#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "millrace/app.h"
#include "millrace/detail_datum.h"

namespace millrace {

// The app is not running, or a partition is moving, restoring or unreachable. Asking again later may help.
class StoreUnavailable : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct QueryOptions {
  // Windows that start in this range, or sessions that overlap it. Both ends are included.
  std::optional<Timestamp> from = {};
  std::optional<Timestamp> to = {};
  std::size_t limit = 100;              // Rows per page, up to 1000.
  std::string after = {};               // The previous page's `next`.
  bool allow_stale = false;             // Whether a standby may answer.
  std::optional<Timestamp> as_of = {};  // For one key of a store with history: its row as it was then.
};

template <typename K, typename V>
struct Page {
  struct Row {
    K key;
    V value;
    Timestamp timestamp = 0;
    std::optional<Window> window;
  };
  std::vector<Row> rows;            // By the keys' bytes, then by time.
  std::string next;                 // Empty on the last page.
  std::optional<std::int64_t> lag;  // Set if a standby answered: the changelog offsets that it was behind.
};

namespace detail {
// Null keys are absent.
Page<Datum, Datum> query(const App& app, const std::string& store, const Datum& key, const Datum& from_key,
                         const Datum& to_key, const QueryOptions& options);
}  // namespace detail

// Reads a store's committed data, from whichever workers hold it. K is the key without its window. Any thread may use
// it, while the app exists. Calls may block for some seconds during a move; they throw StoreUnavailable, or
// std::invalid_argument for an unknown store or wrong options.
template <typename K, typename V>
class StoreQuery {
 public:
  StoreQuery(const App& app, std::string store) : app_(&app), store_(std::move(store)) {}

  // The owner's value, in a key-value store. `as_of` needs a store with history.
  [[nodiscard]] std::optional<V> get(const K& key, std::optional<Timestamp> as_of = {}) const {
    Page<K, V> page = fetch(key, {.as_of = as_of});
    if (page.rows.empty()) return std::nullopt;
    if (page.rows.front().window) throw std::invalid_argument("store '" + store_ + "' has windows; use `fetch`");
    return std::move(page.rows.front().value);
  }

  // One key's row, windows or sessions.
  [[nodiscard]] Page<K, V> fetch(const K& key, const QueryOptions& options = {}) const {
    return typed(detail::query(*app_, store_, detail::to_datum(key), {}, {}, options));
  }

  // Over all partitions. Both ends are included, and one that is not given is open.
  [[nodiscard]] Page<K, V> range(const std::optional<K>& from, const std::optional<K>& to,
                                 const QueryOptions& options = {}) const {
    return typed(detail::query(*app_, store_, {}, detail::to_datum(from), detail::to_datum(to), options));
  }

 private:
  static Page<K, V> typed(Page<detail::Datum, detail::Datum> any) {
    Page<K, V> page{{}, std::move(any.next), any.lag};
    for (const auto& row : any.rows) {
      page.rows.push_back(
          {detail::Convert<K>::from(row.key), detail::Convert<V>::from(row.value), row.timestamp, row.window});
    }
    return page;
  }

  const App* app_;
  std::string store_;
};

}  // namespace millrace
