#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "worker/engine/processors/processor.h"
#include "worker/plan/layout.h"
#include "worker/plan/progress_limits.h"

namespace millrace::topology {

// A record's place in the order of a sorted input.
struct Place {
  Millis time = processors::kNoTime;
  std::int64_t offset = 0;
  auto operator<=>(const Place&) const = default;
};

// A sorted input's committed offset is that of a record that waits, and some after it have been processed: those before
// `read_to` whose place is `last` or earlier.
struct Overtaking {
  std::int64_t read_to = 0;
  Place last;
  bool operator==(const Overtaking&) const = default;
};

// What a task commits beside its input offsets. Steps, lanes and topics go by `progress_id`.
struct EventTimeProgress {
  Millis stream_time = processors::kNoTime;
  std::map<std::uint32_t, processors::SavedTimes> steps;

  // The rest is for tasks that read or write a sorted topic.
  std::map<std::uint32_t, Millis> lanes;           // How far each has got.
  std::map<std::uint32_t, Millis> promises;        // By output: no record with an earlier order time will follow.
  std::map<std::uint32_t, Overtaking> overtaking;  // By input.
  bool busy = false;                               // It has more to send for the input that it has read.
  bool holding = false;                            // It has results that wait for time to move on.

  bool operator==(const EventTimeProgress&) const = default;
};

std::string encode_progress(const EventTimeProgress& progress);

// Text that another program committed, such as Kafka Streams, reads as no progress. Throws std::runtime_error for
// damaged text, and for that of a newer Millrace.
EventTimeProgress decode_progress(std::string_view text);

}  // namespace millrace::topology
