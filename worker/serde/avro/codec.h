#pragma once

#include <string>
#include <string_view>

#include "worker/serde/avro/scalars.h"
#include "worker/serde/avro/schema.h"
#include "worker/value/value.h"

// Avro's binary encoding, as it follows a registry's header. All throw expr::ValueError.
namespace millrace::serde::avro {

// The result borrows nothing.
expr::Value read(const Schema& schema, std::string_view body);

// Appends to `out`. Fields that the value lacks take their defaults, and those that the schema lacks are left out.
void write(const Schema& schema, const expr::Value& value, Origin origin, std::string& out);

// The value as it would read back. For one of another schema, this is Avro's schema resolution.
inline expr::Value conform(const Schema& schema, const expr::Value& value, Origin origin) {
  std::string body;
  write(schema, value, origin, body);
  return read(schema, body);
}

// Confluent's serializers leave out the length of a value that is nothing but bytes.
inline bool is_bare_bytes(const Schema& schema) {
  return schema.root().base == Base::kBytes && schema.root().logical == Logical::kNone;
}

}  // namespace millrace::serde::avro
