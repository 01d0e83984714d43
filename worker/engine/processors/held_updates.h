#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "worker/engine/processors/entry_store.h"

namespace millrace::processors {

// The headers of the last of several records. They take no memory unless one of those had any. Copies of this
// object share that memory, since one record may leave its headers with thousands of windows.
class LastHeaders {
 public:
  // `headers` may be null. The memory that this adds is counted as held in `context`.
  void assign(Context& context, Headers* headers) {
    if (headers != nullptr || kept_) copy(context, headers);
  }
  [[nodiscard]] Headers* get() const { return kept_.get(); }

 private:
  void copy(Context& context, Headers* headers);

  std::shared_ptr<OwnedHeaders> kept_;
};

// The updates that an aggregator holds back until `flush`: one for each entry that has changed. CacheEntry::held_update
// leads from the entry to its update.
class HeldUpdates {
 public:
  // When a change was made, which may be before it reaches its entry.
  struct Moment {
    std::uint64_t number = 0;  // Among this aggregator's changes.
    Millis order_time = 0;
  };

  // `context` must outlive it.
  HeldUpdates(Context& context, bool sends_old_values);

  // That of the first of so many changes, which have numbers in a row.
  Moment now(std::size_t changes = 1) {
    const Moment first{changes_, order_time_};
    changes_ += changes;
    return first;
  }

  // What `open` needs of an entry that is about to change.
  [[nodiscard]] Value old_value_of(const CacheEntry& entry) const {
    return sends_old_values_ && entry.held_update == 0 ? entry.visible() : Value();
  }
  // Gives an entry its update. Call before the first save since the last flush.
  void open(const EntrySlot& slot, const Value& key, const std::optional<Window>& window, Value old_value);
  // Call after each change of an entry that has an update.
  void note(const CacheEntry& entry, Moment moment, Headers* headers) {
    LastChange& last = last_changes_[entry.held_update - 1];
    last.moment = moment;
    last.headers.assign(context_, headers);
  }
  void note(const CacheEntry& entry, Moment moment, const LastHeaders& headers) {
    last_changes_[entry.held_update - 1] = {moment, headers};
  }
  // Of an entry that has an update. Valid until the next `open` or `replace`.
  [[nodiscard]] const LastHeaders& headers_of(const CacheEntry& entry) const {
    return last_changes_[entry.held_update - 1].headers;
  }
  // Stores `entry`, which is left with anything, and sees that the slot has an update. An empty one erases. Call `note`
  // next.
  void replace(const EntrySlot& slot, const Value& key, const std::optional<Window>& window, CacheEntry& entry,
               Millis timestamp);

  // In the order of their last changes: a window's last update then comes before any update that closes it downstream.
  void send_all();

 private:
  struct Update {
    EntrySlot slot;
    Value key;
    Value old_value;
    std::optional<Window> window;
    bool existed = false;
  };
  // Apart from the rest, so that what every record writes to stays in the processor's cache.
  struct LastChange {
    Moment moment;
    LastHeaders headers;
  };

  [[nodiscard]] std::vector<std::uint32_t> in_order() const;

  Context& context_;
  const Millis& order_time_;
  bool sends_old_values_;
  std::vector<Update> updates_;
  std::vector<LastChange> last_changes_;  // One for each update.
  std::size_t last_size_ = 0;             // One commit is much like the last, so this spares growing.
  std::uint64_t changes_ = 0;
};

// Stores `entry`, which is left with anything. An empty one erases.
void save_entry(const EntrySlot& slot, CacheEntry& entry, Millis timestamp);

}  // namespace millrace::processors
