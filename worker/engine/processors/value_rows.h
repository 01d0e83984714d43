#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/processors/entry_store.h"

namespace millrace::processors {

// The rows of one field of one group. The group's entry holds the number, so a field that is new never meets old rows.
struct RowSet {
  Millis time = 0;  // By which the group's window expires. 0 in a key-value store.
  std::int64_t number = 0;
  bool operator==(const RowSet&) const = default;
};

// An aggregate's store of values. docs/aggregates.md has its layout.
//
// A record's writes are staged: `get` sees them, but the store does not until `save`, so a record that fails leaves no
// trace, not even a later time by which windows expire. Call `save` or `undo_to(0)` before anything else uses the task.
class ValueRows {
 public:
  ValueRows(Context& context, const StoreSpec& spec, const EntryStore& groups);

  // That of the sets of a group with this window.
  [[nodiscard]] Millis time_of(const std::optional<Window>& window) const;
  // It is greater than all earlier ones for that time. If there were none, it is `first`.
  std::int64_t next_number(Millis time, std::int64_t first = 1);

  // Null if there is none.
  [[nodiscard]] Value get(const RowSet& set, std::string_view row) { return slot(set, row).value().value; }
  // Null erases. Throws expr::ValueError if the changelog would refuse the row; an object is taken unchecked.
  void put(const RowSet& set, std::string_view row, const Value& value);
  // Replaces a row by the object that it decodes to, which is no change.
  void keep_decoded(const RowSet& set, std::string_view row, Value object) {
    slot(set, row).value().value = std::move(object);
  }
  [[nodiscard]] std::size_t max_row_bytes() const { return store_.max_entry_bytes(); }

  // The names of up to `most` rows that start with `prefix`, from `from` on and in order, without those that were added
  // since the last `save`.
  [[nodiscard]] std::vector<std::string> saved_rows(const RowSet& set, std::string_view prefix, std::string_view from,
                                                    std::size_t most);
  // The names of all rows.
  [[nodiscard]] std::vector<std::string> all_rows(const RowSet& set);
  // Gives `to` the rows that `from` had at the last `save`.
  void copy_saved(const RowSet& from, const RowSet& to);

  // Notes that `name` was seen at `time`, in a store with windows. `nearest_sighting` knows only those that are saved.
  void put_sighting(std::string_view name, Millis time);
  [[nodiscard]] std::optional<Millis> nearest_sighting(std::string_view name, Millis from, Millis to,
                                                       state::Direction direction) const;

  // A session's set does not expire by itself, so it has a lease, which `expire` looks at once `time` has expired.
  void put_lease(const RowSet& set, std::string_view group, Millis time);

  [[nodiscard]] std::size_t staged() const { return staged_.size(); }
  void undo_to(std::size_t staged);
  void save(Millis timestamp);

  // These two write at once, and each erased row takes one of `turns`. They return false if some are left.
  bool erase_set(const RowSet& set, Millis timestamp, std::size_t& turns);
  // Gives the end of the session of `group` that holds `time` and still uses the set.
  using FindOwner = std::function<std::optional<Millis>(std::string_view group, Millis time, const RowSet& set)>;
  bool expire(const FindOwner& find_owner, Millis timestamp, std::size_t& turns);
  [[nodiscard]] bool may_have_expired() const { return first_lease_ < groups_.expired_before(); }

 private:
  struct Staged {
    EntrySlot slot;
    Value before;
    RowSet set;  // Number 0 unless it is a row of a set.
    std::string row;
  };

  // Valid until the next call.
  std::string_view key_of(const RowSet& set, std::string_view row);
  EntrySlot slot_at(std::string_view key, Millis time);
  EntrySlot slot(const RowSet& set, std::string_view row) { return slot_at(key_of(set, row), set.time); }
  EntryScan scan(const RowSet& set, std::string_view prefix, std::string_view from);
  void stage(const EntrySlot& slot, Value value, const RowSet& set = {}, std::string_view row = {});

  EntryStore store_;
  const EntryStore& groups_;
  std::vector<Staged> staged_;
  std::string key_;
  Millis first_lease_ = 0;  // No lease has an earlier time.
};

// The same bytes for all values that are equal in an expression. They point into `scratch`.
std::string_view identity_of(const Value& value, std::string& scratch);
// `bytes` after a tag, or their SHA-256 if they are long.
std::string short_name(std::string_view bytes);

}  // namespace millrace::processors
