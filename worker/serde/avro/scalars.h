#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "worker/serde/avro/schema.h"
#include "worker/value/value.h"

// Between the values that expressions see and those that Avro keeps, for the types that have no parts.
// docs/avro.md has the table.
namespace millrace::serde::avro {

// What an int or a long reads as. A time that the calendar does not hold stays a number.
expr::Value from_number(const Type& type, std::int64_t number);
// Likewise bytes or a fixed, which the result may borrow. Throws expr::ValueError.
expr::Value from_bytes(const Type& type, std::string_view bytes);
// The double with the float's fewest digits, so that 0.1 is not 0.10000000149011612. `to_float` gives the float back.
expr::Value from_float(float number);
float to_float(double number);

// In units that divide a second. Nothing if it does not fit.
std::optional<std::int64_t> count_of(expr::Timestamp time, std::int64_t unit_nanos);

// Where a value comes from, which decides above all which bytes a string stands for.
enum class Origin : std::uint8_t {
  kFlow,           // Base64, as JSON shows bytes.
  kAnotherSchema,  // Its UTF-8.
  kDefault,        // One byte for each character.
};

// The null, bool, int, double, string or bytes to keep for `value`; for an enum, the symbol's index. Nothing if it does
// not fit.
std::optional<expr::Value> to_scalar(const Type& type, const expr::Value& value, Origin origin);

}  // namespace millrace::serde::avro
