#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "worker/state/buffer/store.h"
#include "worker/state/schema/store_encoding.h"
#include "worker/state/task_state.h"

// Stores as processors see them: decoded values of type T, the write buffer over committed data. T must be copyable
// and default-constructible, and must own its memory. Views are cheap handles that belong to their TaskState's thread;
// several may share a store if they agree on T. Slots, and items from `get`, stay valid until the next commit or
// discard, and show later writes. Keys compare as unsigned bytes.
namespace millrace::state {

template <typename T>
class Codec {
 public:
  virtual ~Codec() = default;
  // Appends the changelog's value to `out`. Called once per changed entry and commit.
  virtual void encode(const T& value, std::string& out) = 0;
  // `bytes` are valid only during the call.
  virtual T decode(std::string_view bytes) = 0;
  // Roughly the heap memory that `value` holds. Called at an entry's 1st, 2nd, 4th, 8th... write in a commit.
  [[nodiscard]] virtual std::size_t heap_bytes(const T& value) const = 0;
};

// Keeps values as they are.
class BytesCodec final : public Codec<std::string> {
 public:
  void encode(const std::string& value, std::string& out) override { out += value; }
  std::string decode(std::string_view bytes) override { return std::string(bytes); }
  [[nodiscard]] std::size_t heap_bytes(const std::string& value) const override { return value.capacity(); }
};

// Read `key`, `value` and `timestamp`; `time` is a window's start or a session's end, and `tail` a session's start.
template <typename T>
struct Item final : Entry {
  T value{};
};

// One entry, present or not, found with one hash lookup.
template <typename T>
class Slot {
 public:
  Slot(Store& store, Entry& entry) : store_(&store), item_(static_cast<Item<T>*>(&entry)) {}

  [[nodiscard]] bool exists() const { return item_->present; }
  [[nodiscard]] Millis timestamp() const { return item_->timestamp; }
  // T{} unless it exists. To change it in place, call `save` afterwards.
  [[nodiscard]] T& value() const { return item_->value; }

  void save(Millis timestamp) const { write(true, timestamp); }
  void set(T value, Millis timestamp) const {
    item_->value = std::move(value);
    save(timestamp);
  }
  // `timestamp` is that of the changelog's tombstone.
  void erase(Millis timestamp) const {
    item_->value = T{};
    write(false, timestamp);
  }

 private:
  void write(bool present, Millis timestamp) const {
    item_->present = present;
    item_->timestamp = timestamp;
    store_->wrote(*item_);
  }

  Store* store_;
  Item<T>* item_;
};

// A lazy scan: `while (const auto* item = scan.next())`. An item is valid until the next `next`, commit or discard;
// erasing it may empty its `value`. The scan itself survives writes and commits: it never returns an erased or
// outdated item, and may or may not return those added since it began. It must not outlive the TaskState.
template <typename T>
class Scan {
 public:
  explicit Scan(std::unique_ptr<Cursor> cursor) : cursor_(std::move(cursor)) {}
  const Item<T>* next() { return static_cast<const Item<T>*>(cursor_->next()); }

 private:
  std::unique_ptr<Cursor> cursor_;
};

template <typename T>
class StoreView {
 public:
  // The codec serves every view of the store from now on.
  StoreView(TaskState& state, std::size_t store, std::shared_ptr<Codec<T>> codec) : store_(&state.store(store)) {
    store_->bind(std::make_unique<ItemCodec>(std::move(codec)));
  }

  [[nodiscard]] const StoreDefinition& definition() const { return store_->definition(); }

 protected:
  [[nodiscard]] Store& store() const { return *store_; }
  [[nodiscard]] Slot<T> slot_at(const EntryId& id) const { return {*store_, store_->find(id, true)}; }
  [[nodiscard]] Slot<T> blank_at(const EntryId& id) const { return {*store_, store_->find(id, false)}; }
  [[nodiscard]] const Item<T>* item_at(const EntryId& id) const {
    const Entry& entry = store_->find(id, true);
    return entry.present ? static_cast<const Item<T>*>(&entry) : nullptr;
  }

 private:
  class ItemCodec final : public EntryCodec {
   public:
    explicit ItemCodec(std::shared_ptr<Codec<T>> codec) : codec_(std::move(codec)) {}
    [[nodiscard]] std::unique_ptr<Entry> make() const override { return std::make_unique<Item<T>>(); }
    void decode(std::string_view bytes, Entry& entry) override {
      static_cast<Item<T>&>(entry).value = codec_->decode(bytes);
    }
    void encode(const Entry& entry, std::string& out) override {
      codec_->encode(static_cast<const Item<T>&>(entry).value, out);
    }
    [[nodiscard]] std::size_t footprint(const Entry& entry) const override {
      const auto& item = static_cast<const Item<T>&>(entry);
      return sizeof(item) + (item.present ? codec_->heap_bytes(item.value) : 0);
    }

   private:
    std::shared_ptr<Codec<T>> codec_;
  };

  Store* store_;
};

// `put` and `erase` do not read what was there; `slot` and `get` do.
template <typename T>
class KeyValueStore : public StoreView<T> {
 public:
  using StoreView<T>::StoreView;

  [[nodiscard]] Slot<T> slot(std::string_view key) const { return this->slot_at({key}); }
  // Null when there is none.
  [[nodiscard]] const Item<T>* get(std::string_view key) const { return this->item_at({key}); }
  void put(std::string_view key, T value, Millis timestamp) const {
    this->blank_at({key}).set(std::move(value), timestamp);
  }
  void erase(std::string_view key, Millis timestamp) const { this->blank_at({key}).erase(timestamp); }

  // Includes both ends; one that is not given is open. Use as a queue is fast: erased stretches are not scanned twice.
  [[nodiscard]] Scan<T> range(std::optional<std::string_view> from, std::optional<std::string_view> to,
                              Direction direction = Direction::kForward) const {
    std::optional<std::string> end;
    if (to) end = std::string(*to) + '\0';
    return Scan<T>(this->store().scan_keys(from.value_or(""), end, direction));
  }
  [[nodiscard]] Scan<T> prefix(std::string_view prefix, Direction direction = Direction::kForward) const {
    return Scan<T>(this->store().scan_keys(prefix, after_prefix(prefix), direction));
  }
};

// Retention is Kafka Streams': with `newest` the latest time written or erased, times up to and including
// `newest - retention_ms` cannot be read, and writes to them are dropped. Time ranges include both ends.
template <typename T>
class TimedStoreView : public StoreView<T> {
 public:
  using StoreView<T>::StoreView;

  // Counts uncommitted writes too.
  [[nodiscard]] Millis expired_before() const { return this->store().expired_before(); }

  // All keys, by window start or session end, then by key. Needs StoreDefinition::indexed_by_time.
  [[nodiscard]] Scan<T> by_time(Millis from, Millis to, Direction direction = Direction::kForward) const {
    return Scan<T>(this->store().scan_times(from, to, direction));
  }
};

template <typename T>
class WindowStore : public TimedStoreView<T> {
 public:
  using TimedStoreView<T>::TimedStoreView;

  // These three are for stores without duplicates.
  [[nodiscard]] Slot<T> slot(std::string_view key, Millis start) const { return this->slot_at({key, start}); }
  [[nodiscard]] const Item<T>* get(std::string_view key, Millis start) const { return this->item_at({key, start}); }
  void erase(std::string_view key, Millis start, Millis timestamp) const {
    this->blank_at({key, start}).erase(timestamp);
  }

  // Adds a value if the store keeps duplicates, and otherwise replaces it.
  void put(std::string_view key, Millis start, T value, Millis timestamp) const {
    this->blank_at({key, start, this->store().next_sequence()}).set(std::move(value), timestamp);
  }

  // By start; duplicates in the order they were put.
  [[nodiscard]] Scan<T> fetch(std::string_view key, Millis from, Millis to,
                              Direction direction = Direction::kForward) const {
    return Scan<T>(this->store().scan_key(key, from, to, kLatest, direction));
  }
};

template <typename T>
class SessionStore : public TimedStoreView<T> {
 public:
  using TimedStoreView<T>::TimedStoreView;

  [[nodiscard]] Slot<T> slot(std::string_view key, Millis start, Millis end) const {
    return this->slot_at({key, end, start});
  }
  [[nodiscard]] const Item<T>* get(std::string_view key, Millis start, Millis end) const {
    return this->item_at({key, end, start});
  }
  void put(std::string_view key, Millis start, Millis end, T value, Millis timestamp) const {
    this->blank_at({key, end, start}).set(std::move(value), timestamp);
  }
  void erase(std::string_view key, Millis start, Millis end, Millis timestamp) const {
    this->blank_at({key, end, start}).erase(timestamp);
  }

  // The key's sessions that end at or after `earliest_end` and start at or before `latest_start`, by end, then start.
  [[nodiscard]] Scan<T> find(std::string_view key, Millis earliest_end, Millis latest_start,
                             Direction direction = Direction::kForward) const {
    return Scan<T>(this->store().scan_key(key, earliest_end, kLatest, latest_start, direction));
  }
};

}  // namespace millrace::state
