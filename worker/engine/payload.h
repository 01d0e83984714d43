#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "worker/plan/record.h"

// The value of a record on a repartition topic:
//
//   version u8, flags u8, [order time i64], [copies u32], [window start i64, end i64], [size u32, old value], [value]
//
// Values are in the exact format, so they keep their types. Only version 2 has an order time, and only records for
// sorted topics are written in it.
namespace millrace::topology {

// Overwrites `out`. Throws expr::ValueError for a value that cannot be encoded. `order_time` is the record's place in
// event time, where that is not its timestamp.
void encode_payload(const Record& record, std::string& out, std::optional<Millis> order_time = {});

// The same for a change of a grouped table. Null takes a place too, so that a value needs as many bytes to leave its
// group as it did to join it.
void encode_group_change(const Record& record, std::string& out, std::optional<Millis> order_time);

// Empty also for damaged bytes, which `decode_payload` reports.
std::optional<Millis> order_time_in(std::string_view payload);

// Sets the value, old value, window and copies, which may borrow from `bytes`. Throws expr::ValueError for damage, and
// serde::NewerFormat.
void decode_payload(std::string_view bytes, Record& record);

}  // namespace millrace::topology
