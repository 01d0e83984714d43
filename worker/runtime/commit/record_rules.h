#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "common/base/bytes.h"
#include "worker/runtime/config/app_topics.h"

// Which records a topic would refuse. Asking before a record is sent shows which input record is to blame.
namespace millrace::runtime {

// The most that Kafka's format adds to a record that travels alone, and to each of its headers.
inline constexpr std::size_t kRecordOverhead = 100;
inline constexpr std::size_t kHeaderOverhead = 10;

inline std::size_t batch_bytes(NullableBytes key, NullableBytes value, std::span<const HeaderView> headers) {
  std::size_t bytes = kRecordOverhead + key.value_or("").size() + value.value_or("").size();
  for (const HeaderView& header : headers)
    bytes += kHeaderOverhead + header.name.size() + header.value.value_or("").size();
  return bytes;
}

// Follows the name of the record or entry.
std::optional<std::string> why_too_large(std::size_t bytes, const std::string& topic, std::size_t limit);

// Also refuses the last tenth of each bound, up to 10 s: the record has yet to reach the broker, whose clock decides.
std::optional<std::string> why_untimely(Millis timestamp, const std::string& topic, const TopicSettings& settings,
                                        Millis now);

}  // namespace millrace::runtime
