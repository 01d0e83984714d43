#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/processors/tables.h"
#include "worker/state/stores.h"

namespace millrace::processors {

class FieldSet;

// What a store holds decoded: a value, or the fields of an aggregate laid out for quick updates.
struct CacheEntry {
  struct Field {
    Value result;
    Value working;  // The count of an average, or what the result was chosen by.
  };

  Value value;  // Unless there is a `field_set`.
  const FieldSet* field_set = nullptr;
  std::vector<Field> fields;
  std::uint32_t held_update = 0;  // Which of its aggregator's held-back updates is about this entry, from 1.

  [[nodiscard]] bool empty() const { return field_set == nullptr && value.is_null(); }
  [[nodiscard]] Value visible() const;
  [[nodiscard]] Value stored() const;
  [[nodiscard]] std::size_t heap_bytes() const;
  // Keeps the memory of `fields`.
  void reset(Value new_value = {}) {
    value = std::move(new_value);
    field_set = nullptr;
    fields.clear();
  }
  // All but `held_update`, which stays with its place in the store.
  void swap_content(CacheEntry& other) {
    std::swap(value, other.value);
    std::swap(field_set, other.field_set);
    fields.swap(other.fields);
  }
};

// `value` takes no more than this and a few bytes, in the exact format or in the one that it was decoded from. A user's
// C++ object is encoded for the answer, which may throw expr::ValueError; none may be inside a list or a map.
inline std::size_t most_encoded_bytes(const Value& value) {
  if (value.is_null() || value.is(expr::Kind::kInt)) return 0;
  return value.is(expr::Kind::kOpaque) ? value.as_opaque().to_value().memory_bytes() : value.memory_bytes();
}

using EntrySlot = state::Slot<CacheEntry>;
using EntryItem = state::Item<CacheEntry>;
using EntryScan = state::Scan<CacheEntry>;

// A store of any kind, addressed by a key's bytes and a window.
class EntryStore : public state::StoreView<CacheEntry> {
  // Between all views of one store.
  struct Shared {
    bool keeps_rows_before = false;
    const CacheEntry* changing = nullptr;  // The row whose change is being sent on.
    Row before;
  };

 public:
  // A step makes one just before it writes a row, and keeps it until it has sent the change on.
  class Sending {
   public:
    Sending(EntryStore& store, std::string_view key, const std::optional<Window>& window) : shared_(*store.shared_) {
      if (shared_.keeps_rows_before) store.keep_row_before(key, window);
    }
    Sending(const Sending&) = delete;
    Sending& operator=(const Sending&) = delete;
    ~Sending() { shared_.changing = nullptr; }

   private:
    Shared& shared_;
  };

  EntryStore(Context& context, const StoreSpec& spec);

  [[nodiscard]] bool timed() const { return schema_->timed(); }
  [[nodiscard]] Millis expired_before() const { return store().expired_before(); }

  // Valid until the next call, and while `key` lives.
  [[nodiscard]] std::string_view encode_key(const Value& key);

  [[nodiscard]] EntrySlot slot(std::string_view key, const std::optional<Window>& window = {}) {
    return slot_at(id_of(key, window));
  }
  // Null when there is none.
  [[nodiscard]] const EntryItem* get(std::string_view key, const std::optional<Window>& window = {}) {
    return item_at(id_of(key, window));
  }
  [[nodiscard]] Row row(std::string_view key, const std::optional<Window>& window);
  // See TableReader::get_before.
  [[nodiscard]] Row row_before(std::string_view key, const std::optional<Window>& window);
  void keep_rows_before() { shared_->keeps_rows_before = true; }

  // A count that a step keeps beside the rows, whatever their formats. It is 0 until it is set, and ends with `window`.
  [[nodiscard]] std::int64_t note(std::string_view name, const std::optional<Window>& window);
  void set_note(std::string_view name, const std::optional<Window>& window, std::int64_t count, Millis timestamp);
  // False only if the store has none. It costs a scan.
  [[nodiscard]] bool may_have_notes() const;

  // `value` must come from `storable`. Null erases.
  void put(std::string_view key, const std::optional<Window>& window, Value value, Millis timestamp);
  // For a window store that keeps duplicates.
  void append(std::string_view key, Value value, Millis timestamp);

  // `value` as it will read back, borrowing nothing. Values are encoded only at a commit, when no record is to blame,
  // so this is where one that does not fit the store's format, or its changelog, throws expr::ValueError.
  [[nodiscard]] Value storable(std::string_view key, const Value& value);
  void make_storable(std::string_view key, CacheEntry& entry);
  // Whether the changelog takes the entry. `value` must be in the store's format already.
  [[nodiscard]] bool fits(std::string_view key, const Value& value);
  // The same for any value whose `most_encoded_bytes` are no more than this. In doubt, false.
  [[nodiscard]] bool surely_fits(std::string_view key, std::size_t most_value_bytes) const {
    return key.size() + kKeySuffixBytes + most_value_bytes + kSmallValueBytes <= max_entry_bytes_;
  }
  // Whether its format gives back any value, or at least any int, as it was.
  [[nodiscard]] bool keeps_any_value() const { return keeps_any_value_; }
  [[nodiscard]] bool keeps_integers() const { return keeps_any_value_ || keeps_integers_; }
  [[nodiscard]] std::size_t max_entry_bytes() const { return max_entry_bytes_; }

  // The keys of a key-value store from `from` on that start with `prefix`.
  [[nodiscard]] EntryScan scan(std::string_view prefix, std::string_view from,
                               state::Direction direction = state::Direction::kForward) const;
  // The same, forward, in a window store in which all keys with that prefix are in the window that starts at `start`.
  [[nodiscard]] EntryScan scan_in_window(Millis start, std::string_view prefix, std::string_view from) const;
  // Those from `from` up to `to`, which is left out, the last first.
  [[nodiscard]] EntryScan scan_back(std::string_view from, std::string_view to) const;
  // One key's windows by their start, or its sessions by their end. Both ends are included.
  [[nodiscard]] EntryScan scan_windows(std::string_view key, Millis from, Millis to,
                                       state::Direction direction = state::Direction::kForward) const;
  [[nodiscard]] EntryScan scan_sessions(std::string_view key, Millis earliest_end, Millis latest_start) const;

 private:
  // For what a window or a queue adds to a key.
  static constexpr std::size_t kKeySuffixBytes = 32;
  // For what `most_encoded_bytes` leaves out: a version, a tag, and a number or a short text.
  static constexpr std::size_t kSmallValueBytes = 128;

  EntryStore(const StoreLocation& location, const StoreSpec& spec);
  [[nodiscard]] state::EntryId id_of(std::string_view key, const std::optional<Window>& window);
  void keep_row_before(std::string_view key, const std::optional<Window>& window);
  [[nodiscard]] std::string_view note_key(std::string_view name);
  [[nodiscard]] Value in_format(const Value& value);
  [[nodiscard]] std::size_t entry_bytes(std::string_view key, const Value& value);
  void require_room(std::string_view key, const Value& value);

  Shared* shared_;
  std::size_t max_entry_bytes_;
  const state::StoreSchema* schema_;
  serde::FormatPtr key_format_;
  serde::FormatPtr value_format_;
  bool keeps_any_value_;
  bool keeps_integers_;
  std::string key_scratch_;
  std::string windowed_key_scratch_;
  std::string note_key_scratch_;
  // One for a thread, since hundreds of tasks must not each keep their largest value.
  static inline thread_local std::string value_scratch_;
};

}  // namespace millrace::processors
