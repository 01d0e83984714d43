#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "worker/plan/layout.h"

// A task commits its times as the metadata of its offsets, so a plan must fit them into what a broker takes.
namespace millrace::topology {

inline constexpr std::size_t kMaxTimedSteps = 75;
// A broker takes 4,096 by default.
inline constexpr std::size_t kMaxProgressBytes = 4000;

// With times up to the year 9999.
std::size_t most_progress_bytes(const Subtopology& subtopology, std::size_t steps);

// Stands for a step's or a topic's name, which may be long. It must never change.
std::uint32_t progress_id(std::string_view name);

}  // namespace millrace::topology
