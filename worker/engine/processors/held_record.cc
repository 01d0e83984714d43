#include "worker/engine/processors/held_record.h"

#include <cstdint>
#include <span>

namespace millrace::processors {

Value pack_origin(const Record& record) {
  const topology::RecordOrigin* origin = record.origin;
  if (origin == nullptr) return {};
  return pack({Value::integer(origin->topic), Value::integer(origin->partition), Value::integer(origin->offset),
               Value::string(origin->topic_name)});
}

HeldRecord::HeldRecord(const Value& packed, const Value& origin) : unpacked_(packed), record_(unpacked_.record()) {
  if (origin.is_null()) return;
  const std::span<const Value> parts = unpack(origin, 4);
  origin_ = {.topic = static_cast<std::uint32_t>(parts[0].as_int()),
             .partition = static_cast<std::int32_t>(parts[1].as_int()),
             .offset = parts[2].as_int(),
             .topic_name = parts[3].text()};
  record_.origin = &origin_;
}

}  // namespace millrace::processors
