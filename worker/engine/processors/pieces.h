#pragma once

#include <string_view>

#include "worker/engine/processors/entry_store.h"

// Keeps a packed value of any size in a key-value store of the exact format. One that its changelog would refuse is cut
// into pieces, under keys that start with 'p', and its own entry only says where they are.
namespace millrace::processors {

// What to write under `key` in place of `replaced`, which is null for a new entry. Throws expr::ValueError, with
// nothing changed, only if the key itself leaves no room.
[[nodiscard]] Value cut_to_fit(EntryStore& store, std::string_view key, const Value& packed, const Value& replaced,
                               Millis timestamp);

// The packed value that `stored` stands for. It borrows nothing.
[[nodiscard]] Value joined_pieces(EntryStore& store, const Value& stored);

// Call when the entry that holds `stored` is erased.
void erase_pieces(EntryStore& store, const Value& stored, Millis timestamp);

}  // namespace millrace::processors
