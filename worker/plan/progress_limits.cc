#include "worker/plan/progress_limits.h"

namespace millrace::topology {

std::uint32_t progress_id(std::string_view name) {
  std::uint32_t hash = 2166136261U;  // FNV-1a.
  for (const char letter : name) hash = (hash ^ static_cast<std::uint8_t>(letter)) * 16777619U;
  return hash;
}

std::size_t most_progress_bytes(const Subtopology& subtopology, std::size_t steps) {
  constexpr std::size_t kEntry = 10;  // Its letter and id.
  constexpr std::size_t kTime = 11;
  constexpr std::size_t kOffset = 14;
  std::size_t bytes = 30 + (steps * (kEntry + (3 * kTime)));
  if (!subtopology.has_watermarks()) return bytes;
  for (const InputTopic& input : subtopology.inputs) bytes += input.sorted ? kEntry + kTime + (2 * kOffset) : 0;
  for (const Lane& lane : subtopology.lanes) bytes += (1 + lane.feeds.size()) * (kEntry + kTime);
  return bytes;
}

}  // namespace millrace::topology
