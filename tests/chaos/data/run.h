#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tests/chaos/data/world.h"

namespace millrace::chaos {

struct Outcome {
  std::optional<std::string> violation;
  FaultCounts struck{};
};

// Feeds one app its input under faults, lets it settle, and judges it. The same arguments give the same run.
Outcome simulate(std::uint64_t seed, const Switches& switches);

}  // namespace millrace::chaos
