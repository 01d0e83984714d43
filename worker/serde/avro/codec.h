#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "worker/serde/avro/scalars.h"
#include "worker/serde/avro/schema.h"
#include "worker/value/value.h"

// Avro's binary encoding, as it follows a registry's header. All throw expr::ValueError.
namespace millrace::serde::avro {

enum class Reading : std::uint8_t {
  kPlain,
  kWithConnectTypes,
  kToResolve,  // Every named type gets a note, since the other schema may have it in a union.
};

// The result may borrow from `body`, but not from the schema. A value from one of a union's like branches has a note of
// that branch.
expr::Value read_in_place(const Schema& schema, std::string_view body, Reading reading = Reading::kPlain);

// The same, but the result borrows nothing.
inline expr::Value read(const Schema& schema, std::string_view body, Reading reading = Reading::kPlain) {
  return read_in_place(schema, body, reading).owned();
}

// Appends to `out`. Fields that the value lacks take their defaults, and those that the schema lacks are left out.
void write(const Schema& schema, const expr::Value& value, Origin origin, std::string& out);

struct Choice {
  std::size_t branch = 0;
  expr::Value value;  // Without the map that names the branch, if there was one.
};

// The branch that `write` would take. The schema must be a union.
Choice choose_branch(const Schema& schema, const expr::Value& value);

// The value as it would read back. For one of another schema, this is Avro's schema resolution.
inline expr::Value conform(const Schema& schema, const expr::Value& value, Origin origin,
                           Reading reading = Reading::kPlain) {
  std::string body;
  write(schema, value, origin, body);
  return read(schema, body, reading);
}

// Confluent's serializers leave out the length of a value that is nothing but bytes.
inline bool is_bare_bytes(const Schema& schema) {
  return schema.root().base == Base::kBytes && schema.root().logical == Logical::kNone;
}

}  // namespace millrace::serde::avro
