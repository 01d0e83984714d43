#include "worker/engine/processors/history_layout.h"

#include <algorithm>
#include <cstdint>

#include "common/base/bytes.h"
#include "worker/engine/processors/packing.h"
#include "worker/state/schema/entry_id.h"

namespace millrace::processors {

std::string versions_prefix(std::string_view key) {
  std::string prefix = "v";
  append_big_endian(prefix, static_cast<std::int32_t>(key.size()));
  return prefix.append(key);
}

std::string version_key(std::string_view key, Millis time) {
  std::string bytes = versions_prefix(key);
  append_big_endian(bytes, state::kLatest - time);
  return bytes;
}

Value pack_version(std::optional<std::string_view> row) { return pack({row ? Value::bytes(*row) : Value()}); }

std::optional<std::string_view> row_of_version(const Value& packed) {
  const Value& row = unpack(packed, 1)[0];
  return row.is_null() ? std::nullopt : std::optional(row.text());
}

Value pack_history_start(Millis start) { return pack({Value::integer(start)}); }

Millis saved_history_start(const Value& packed) {
  const bool has_only_version = packed.is(expr::Kind::kList) && packed.items().size() == 1;
  return has_only_version ? kNoTime : unpack(packed, 1)[0].as_int();
}

Millis history_start(const Value& packed, Millis clock, Millis length) {
  return std::max(saved_history_start(packed), clock - length);
}

}  // namespace millrace::processors
