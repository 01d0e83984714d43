#include "worker/runtime/commit/record_rules.h"

#include <fmt/format.h>

#include <algorithm>

namespace millrace::runtime {
namespace {

constexpr Millis kMostMarginMs = 10'000;

bool passes(Millis distance, std::optional<Millis> bound) {
  return bound && distance > *bound - std::min(*bound / 10, kMostMarginMs);
}

}  // namespace

std::optional<std::string> why_too_large(std::size_t bytes, const std::string& topic, std::size_t limit) {
  if (bytes <= limit) return std::nullopt;
  return fmt::format("takes {} bytes, but topic {} allows {}; raise the topic's max.message.bytes", bytes, topic,
                     limit);
}

std::optional<std::string> why_untimely(Millis timestamp, const std::string& topic, const TopicSettings& settings,
                                        Millis now) {
  const bool past = timestamp < now;
  const Millis distance = past ? now - timestamp : timestamp - now;
  const std::optional<Millis> bound = past ? settings.most_past_ms : settings.most_future_ms;
  if (!passes(distance, bound)) return std::nullopt;
  return fmt::format(
      "the timestamp {} is {} ms in the {}, but topic {} allows {}; raise the topic's message.timestamp.{}.max.ms",
      timestamp, distance, past ? "past" : "future", topic, bound.value_or(0), past ? "before" : "after");
}

}  // namespace millrace::runtime
