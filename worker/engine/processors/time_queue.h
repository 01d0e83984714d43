#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "worker/engine/processors/entry_store.h"

namespace millrace::processors {

// Entries in the order of their times, which are not negative, and then of their names' bytes. They are kept in a store
// from `buffer_store`, under keys that start with `letter`, which must not be 'p'. Only one object may write them.
class TimeQueue {
 public:
  struct Item {
    Millis time = 0;
    std::string name;
    Value value;  // As it was pushed. It borrows nothing.
  };

  // `store` must outlive it.
  TimeQueue(EntryStore& store, char letter) : store_(store), letter_(letter) {}

  // Adds an entry that has only a time and a name, unless it is there already.
  void mark(Millis time, std::string_view name);
  // `packed` comes from packing.h, and may have any size. There must be no such entry yet. Throws expr::ValueError,
  // with nothing changed, if the name is too long for the changelog.
  void push(Millis time, std::string_view name, const Value& packed);
  // For an entry that `mark` may have added.
  void unmark(Millis time, std::string_view name);

  // state::kLatest if it is empty.
  [[nodiscard]] Millis first_time();
  // These two need an entry. The reference is valid until the queue changes.
  [[nodiscard]] const Item& first();
  Item pop();

  // Frees what it has read ahead. Call at each `flush`.
  void rest() { scan_.reset(); }

 private:
  [[nodiscard]] std::string key_of(Millis time, std::string_view name) const;
  void add(std::string key, Value stored, Millis time);
  void find_first();

  EntryStore& store_;
  char letter_;
  std::string from_;  // No key is before it. While `first_` has a value, it is that entry's.
  std::optional<Item> first_;
  Value first_stored_;
  bool is_empty_ = false;
  std::optional<EntryScan> scan_;
  std::string least_added_;  // Since the scan began, which may pass over it. Empty for none.
};

}  // namespace millrace::processors
