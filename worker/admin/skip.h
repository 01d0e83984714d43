#pragma once

#include <cstddef>
#include <cstdint>

#include "common/kafka/types.h"
#include "worker/plan/layout.h"
#include "worker/runtime/config/options.h"

// Telling an app, through its control topic, to pass over one record. It needs no worker.
namespace millrace::runtime {

// At this many, those that the app has passed are forgotten.
inline constexpr std::size_t kMaxSkips = 1000;

enum class SkipOutcome : std::uint8_t {
  kAtSource,    // No step will see it.
  kWhereFails,  // It is past its source, so only a step that fails on it passes it over.
  kAskedBefore,
};

// Throws Interruption, also for a record that does not exist (NoSuchRecord) or is past skipping (AlreadyProcessed).
SkipOutcome skip_record(const topology::Layout& layout, const WorkerOptions& options, const kafka::Partition& partition,
                        std::int64_t offset);

}  // namespace millrace::runtime
