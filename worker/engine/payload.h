#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "worker/plan/record.h"

// The value of a record on a repartition topic:
//
//   version u8, flags u8, [order time i64], [row id u64], [copies u32], [window start i64, end i64],
//   [size u8, topic], [size u32, notes], [size u32, old value], [value]
//
// Values are in the exact format, so they keep their types. So are the notes, as bytes: the origin's topic u32,
// partition i32 and offset i64, and perhaps the key.
//
// A record has the lowest version that can hold it, so that workers of two versions can share most topics. Version 1
// has no order time. In versions 1 and 2 the notes take the place and the flag of the old value, which a stream's
// records do not use; later versions have both. Versions 4 and 5 have a row id, and 5 the name of the origin's topic.
namespace millrace::topology {

// What goes with a record, beside its own parts.
struct PayloadNotes {
  std::optional<Millis> order_time;  // Its place in event time, where that is not its timestamp.
  const RecordOrigin* origin = nullptr;
  bool key_is_json = false;  // Its key reads back as a string, and is to be parsed.
  Value key;                 // Unless null, it replaces the key that is read back.
  bool names_topic = false;  // Whether the origin goes with the name of its topic.
};

// Overwrites `out`. Throws expr::ValueError for a value that cannot be encoded.
void encode_payload(const Record& record, std::string& out, const PayloadNotes& notes = {});

// The same for a change of a grouped table. Null takes a place too, so that a value needs as many bytes to leave its
// group as it did to join it.
void encode_group_change(const Record& record, std::string& out, const PayloadNotes& notes);

// Empty also for damaged bytes, which `decode_payload` reports.
std::optional<Millis> order_time_in(std::string_view payload);

// Sets all of `record` but its timestamp and headers, and gives the key that it already has its type back. The record
// may borrow from `bytes`, and point to `origin`. Throws expr::ValueError for damage, and serde::NewerFormat.
void decode_payload(std::string_view bytes, Record& record, RecordOrigin& origin);

}  // namespace millrace::topology
