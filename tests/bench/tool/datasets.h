#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "common/base/clock.h"

// The benchmarks' inputs. The same shape always gives the same records.
namespace millrace::bench {

struct Shape {
  std::int64_t records = 0;
  std::int64_t keys = 0;    // For the datasets that have a fixed number.
  std::size_t padding = 0;  // Random letters that each order carries, besides its own 150 bytes.
  Millis start = 0;         // The first record's event time.
  std::int64_t per_second = 0;
};

// A record for the topic of that name. The views last for the call.
using Emit = std::function<void(std::string_view topic, std::string_view key, std::string_view value, Millis time)>;

// Throws std::invalid_argument for an unknown name.
void generate(const std::string& dataset, const Shape& shape, const Emit& emit);

}  // namespace millrace::bench
