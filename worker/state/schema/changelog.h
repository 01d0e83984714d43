#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/bytes.h"
#include "common/base/clock.h"

namespace millrace::state {

struct ChangelogRecord {
  std::string_view key;
  NullableBytes value;  // Null is a tombstone.
  Millis timestamp = 0;
};

class ChangelogWriter {
 public:
  virtual ~ChangelogWriter() = default;
  // The record's bytes are valid only during the call.
  virtual void write(std::size_t store, const ChangelogRecord& record) = 0;
};

// How much of its changelog a store holds. It is stored atomically with the data.
struct StorePosition {
  std::int64_t offset = 0;     // The next changelog record to apply.
  std::string topic_id;        // Empty for a store that has applied nothing.
  Millis caught_up_at_ms = 0;  // The wall clock when the store last held all of its changelog.
  std::string partitions;      // A global table's position in each partition: opaque here, versioned by its writer.
  bool operator==(const StorePosition&) const = default;
};

}  // namespace millrace::state
