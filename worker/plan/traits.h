#pragma once

#include <cstdint>
#include <optional>

#include "worker/plan/steps.h"

namespace millrace::topology {

// Which of its input's updates to a key a step needs.
enum class Updates : std::uint8_t {
  kAny,    // It passes on whichever it gets.
  kEvery,  // Its results would depend on where commits fall if updates were merged upstream.
  kLast,   // Merging its parent's updates changes neither its results nor their order, only when they come.
};

enum class TimeUse : std::uint8_t {
  kNone,
  kClosing,  // Its final results depend only on when its windows close.
  kOrder,    // They depend on the order of its records.
};

// What the passes need to know of a step. It follows from the step's type and arguments.
struct Traits {
  bool on_stream = false;  // A built-in step on a stream's records. A tombstone that it throws on is dropped.
  bool changes_key = false;
  bool needs_null_keys = false;  // It gives results for them, so the repartitions before it must let them through.

  Updates updates = Updates::kAny;
  bool subtracts = false;  // It takes old values back, so each must be the very value that was sent before.

  TimeUse time_use = TimeUse::kNone;
  bool holds_results = false;  // Until its own stream time has moved on.
  // Its records leave this long behind its stream time, so time must not move on further than that in later steps.
  std::optional<Millis> delay;
  bool sorts = false;         // Every repartition after it must keep its records in order.
  bool has_timeouts = false;  // By event time.
  bool sets_timestamps = false;
  bool joins_tables = false;
};

Traits traits_of(const steps::Any& step);

CelList expressions_of(const steps::Any& step);

}  // namespace millrace::topology
