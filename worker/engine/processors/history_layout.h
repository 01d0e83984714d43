#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "worker/value/value.h"

// A table with `history` has its latest rows in its own store, and the rest in a second one, from `buffer_store`:
//
//   'v', length, key, time   A version that a later one has replaced, or a deletion. The time counts down.
//   'q', time, key, time     That version can go once the history no longer reaches before the first time.
//   't'                      Its timestamp is the table's time. Its value says how far back the history reached then.
//
// Each version has a key of its own and ends with a tombstone, so compaction loses none and brings none back.
namespace millrace::processors {

inline constexpr char kVersionQueue = 'q';
inline constexpr std::string_view kHistoryClockKey = "t";

// What all the keys of a row's versions start with.
std::string versions_prefix(std::string_view key);
// The first of them at or after this one is that of the version at `time`, which is not negative.
std::string version_key(std::string_view key, Millis time);

// A version's value holds the row as its own store has it, or nothing for a deletion. Its timestamp is its time.
expr::Value pack_version(std::optional<std::string_view> row);
// The result points into `packed`.
std::optional<std::string_view> row_of_version(const expr::Value& packed);

// The value under kHistoryClockKey.
expr::Value pack_history_start(Millis start);
// -1 if an earlier Millrace wrote it, which left that out.
Millis saved_history_start(const expr::Value& packed);
// The earliest time that a history of `length` reaches at the table's time `clock`, or -1. One that has been made
// longer grows from where it started, since the versions and deletions before that have gone.
Millis history_start(const expr::Value& packed, Millis clock, Millis length);

}  // namespace millrace::processors
