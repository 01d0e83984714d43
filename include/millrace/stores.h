#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "millrace/detail_datum.h"

namespace millrace {

// An ordered map of bytes, for keeping a store somewhere of your own. Millrace adds the write buffer, the changelog,
// windows and expiry, and writes only what has been committed. Keys compare as unsigned bytes, and ranges hold `from`
// but not `to`. Several threads may be in the const methods at once, but never between a write and its `commit`.
//
// An engine that starts empty is filled from the changelog. One that keeps its data must come back as it was just after
// some `commit`, though not necessarily the last.
class StoreEngine {
 public:
  // Returns whether to go on.
  using Visitor = std::function<bool(std::string_view key, std::string_view value)>;

  virtual ~StoreEngine() = default;
  [[nodiscard]] virtual std::optional<std::string> get(std::string_view key) const = 0;
  virtual void scan(std::string_view from, std::string_view to, bool backward, const Visitor& visit) const = 0;
  virtual void put(std::string_view key, std::string_view value) = 0;
  virtual void erase(std::string_view key) = 0;
  virtual void erase_range(std::string_view from, std::string_view to) = 0;
  // Ends a batch of writes.
  virtual void commit() {}
  // Starts to make what was committed survive a restart. With `wait`, returns when it would.
  virtual void persist(bool /*wait*/) {}
};

struct StoreOptions {
  std::string name = {};  // By default `<flow>-<step>`. A table that has a name here always has a store.
  bool in_memory = false;
  bool changelog = true;
  // Keeps a DSL step's values just as their Serde writes them, which is how Kafka Streams' changelogs have them. It
  // costs an encoding per update. Processors' stores are always so.
  bool plain_values = false;
  // Called once per task, with a folder of its own, or an empty string where there is no disk.
  std::function<std::unique_ptr<StoreEngine>(const std::string& folder)> engine = {};
  std::string renamed_from = {};  // The name that it had in the last version, whose state it keeps.
  // These two are for a table without windows, which they give a store. Both go by event time.
  std::optional<Duration> ttl = {};      // A row that has not changed for that long is deleted.
  std::optional<Duration> history = {};  // Keeps earlier versions that long, for streams that join with it.
};

// Defines a processor's store. Processors that are given the same definition share the store.
struct Store {
  enum class Kind : std::uint8_t { kKeyValue, kWindow, kSession };

  template <typename K, typename V>
  static Store key_value(StoreOptions options) {
    return {std::move(options), Kind::kKeyValue, detail::Convert<K>::kFormat, detail::Convert<V>::kFormat};
  }
  // Windows are dropped once they start `retention` before the latest start that was written.
  template <typename K, typename V>
  static Store window(StoreOptions options, Duration size, Duration retention) {
    return {std::move(options),          Kind::kWindow, detail::Convert<K>::kFormat,
            detail::Convert<V>::kFormat, retention,     size};
  }
  // Each `put` adds a value, also where the key has one for that window. It has no `get` and no `erase`.
  template <typename K, typename V>
  static Store window_with_duplicates(StoreOptions options, Duration size, Duration retention) {
    Store store = window<K, V>(std::move(options), size, retention);
    store.keeps_duplicates = true;
    return store;
  }
  template <typename K, typename V>
  static Store session(StoreOptions options, Duration retention) {
    return {std::move(options), Kind::kSession, detail::Convert<K>::kFormat, detail::Convert<V>::kFormat, retention};
  }

  StoreOptions options;
  Kind kind = Kind::kKeyValue;
  Format key_format = Format::kString;
  Format value_format = Format::kJson;
  Duration retention = {};
  Duration window_size = {};
  bool keeps_duplicates = false;
};

enum class Direction : std::uint8_t { kAscending, kDescending };

namespace detail {

class AnyStore {
 public:
  using Visitor = std::function<bool(const Datum& key, const Window& window, const Datum& value)>;
  virtual ~AnyStore() = default;
  virtual Datum get(const Datum& key, const std::optional<Window>& window) = 0;
  virtual void put(const Datum& key, const std::optional<Window>& window, const Datum& value) = 0;  // Null erases.
  virtual void range(const Datum& from, const Datum& to, Direction direction,
                     const Visitor& visit) = 0;  // Null is open.
  virtual void prefix(std::string_view bytes, Direction direction, const Visitor& visit) = 0;
  virtual void windows(const Datum& key, Timestamp from, Timestamp to, Direction direction, const Visitor& visit) = 0;
  virtual void all_windows(Timestamp from, Timestamp to, Direction direction, const Visitor& visit) = 0;
};

template <typename Visit, typename... Arguments>
bool goes_on(Visit& visit, Arguments&&... arguments) {
  if constexpr (std::is_void_v<std::invoke_result_t<Visit&, Arguments...>>) {
    visit(std::forward<Arguments>(arguments)...);
    return true;
  } else {
    return visit(std::forward<Arguments>(arguments)...);
  }
}

template <typename K, typename V, typename Visit>
AnyStore::Visitor by_key(Visit& visit) {
  return [&visit](const Datum& key, const Window&, const Datum& value) {
    return goes_on(visit, Convert<K>::from(key), Convert<V>::from(value));
  };
}

template <typename V, typename Visit>
AnyStore::Visitor by_window(Visit& visit) {
  return [&visit](const Datum&, const Window& window, const Datum& value) {
    return goes_on(visit, window, Convert<V>::from(value));
  };
}

}  // namespace detail

// Handles that a processor gets from its context, and may keep. Keys are ordered by their bytes, and ranges include
// both ends. A visitor may write to the store, and may return false to stop.
template <typename K, typename V>
class KeyValueStore {
 public:
  explicit KeyValueStore(detail::AnyStore& store) : store_(&store) {}

  [[nodiscard]] std::optional<V> get(const K& key) const {
    return detail::Convert<std::optional<V>>::from(store_->get(detail::to_datum(key), {}));
  }
  void put(const K& key, V value) const { store_->put(detail::to_datum(key), {}, detail::to_datum(std::move(value))); }
  void erase(const K& key) const { store_->put(detail::to_datum(key), {}, {}); }

  // These call `visit(K, V)`.
  template <typename Visit>
  void for_each(Visit visit, Direction direction = Direction::kAscending) const {
    range({}, {}, std::move(visit), direction);
  }
  template <typename Visit>
  void range(const std::optional<K>& from, const std::optional<K>& to, Visit visit,
             Direction direction = Direction::kAscending) const {
    store_->range(detail::to_datum(from), detail::to_datum(to), direction, detail::by_key<K, V>(visit));
  }
  template <typename Visit>
  void prefix(std::string_view bytes, Visit visit, Direction direction = Direction::kAscending) const {
    store_->prefix(bytes, direction, detail::by_key<K, V>(visit));
  }

 private:
  detail::AnyStore* store_;
};

template <typename K, typename V>
class WindowStore {
 public:
  explicit WindowStore(detail::AnyStore& store) : store_(&store) {}

  [[nodiscard]] std::optional<V> get(const K& key, Timestamp start) const {
    return detail::Convert<std::optional<V>>::from(store_->get(detail::to_datum(key), Window{start, start}));
  }
  void put(const K& key, Timestamp start, V value) const {
    store_->put(detail::to_datum(key), Window{start, start}, detail::to_datum(std::move(value)));
  }
  void erase(const K& key, Timestamp start) const { store_->put(detail::to_datum(key), Window{start, start}, {}); }

  // Calls `visit(Window, V)` for the key's windows that start in the range. Duplicates come in the order of `put`.
  template <typename Visit>
  void fetch(const K& key, Timestamp from, Timestamp to, Visit visit,
             Direction direction = Direction::kAscending) const {
    store_->windows(detail::to_datum(key), from, to, direction, detail::by_window<V>(visit));
  }
  // Calls `visit(K, Window, V)` for all keys' windows that start in the range. Each key's come by their start, and the
  // keys in no particular order.
  template <typename Visit>
  void fetch_all(Timestamp from, Timestamp to, Visit visit, Direction direction = Direction::kAscending) const {
    store_->all_windows(
        from, to, direction, [&visit](const detail::Datum& key, const Window& window, const detail::Datum& value) {
          return detail::goes_on(visit, detail::Convert<K>::from(key), window, detail::Convert<V>::from(value));
        });
  }

 private:
  detail::AnyStore* store_;
};

template <typename K, typename V>
class SessionStore {
 public:
  explicit SessionStore(detail::AnyStore& store) : store_(&store) {}

  [[nodiscard]] std::optional<V> get(const K& key, Window session) const {
    return detail::Convert<std::optional<V>>::from(store_->get(detail::to_datum(key), session));
  }
  void put(const K& key, Window session, V value) const {
    store_->put(detail::to_datum(key), session, detail::to_datum(std::move(value)));
  }
  void erase(const K& key, Window session) const { store_->put(detail::to_datum(key), session, {}); }

  // Calls `visit(Window, V)` for the key's sessions that overlap the range, by their end.
  template <typename Visit>
  void find(const K& key, Timestamp from, Timestamp to, Visit visit) const {
    store_->windows(detail::to_datum(key), from, to, Direction::kAscending, detail::by_window<V>(visit));
  }

 private:
  detail::AnyStore* store_;
};

}  // namespace millrace
