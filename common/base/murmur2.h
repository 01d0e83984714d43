#pragma once

#include <cstdint>
#include <string_view>

namespace millrace::kafka {

// The hash that Kafka's Java client partitions keys by. librdkafka's default is another.
std::int32_t murmur2(std::string_view key);

inline int partition_for(std::string_view key, int partitions) {
  return static_cast<int>((static_cast<std::uint32_t>(murmur2(key)) & 0x7fffffffU) %
                          static_cast<std::uint32_t>(partitions));
}

}  // namespace millrace::kafka
