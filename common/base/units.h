#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/clock.h"

namespace millrace::spec {

// Reads 250ms, 30s, 5m, 1h30m, 7d or 0. Gives nothing for other text, or for more than 1,000 years.
std::optional<Millis> parse_duration(std::string_view text);

// The shortest text that `parse_duration` reads as this.
std::string format_duration(Millis duration);

// Reads an RFC 3339 time, such as 2026-03-01T00:00:00Z. Gives nothing without a zone, or before 1970.
std::optional<Millis> parse_time(std::string_view text);

// Reads a Kubernetes quantity that is not negative, such as 500m, 1.5, 256Mi or 1e9.
std::optional<double> parse_quantity(std::string_view text);

// The same, rounded up to whole bytes. Gives nothing beyond 2^62.
std::optional<std::int64_t> parse_bytes(std::string_view text);

}  // namespace millrace::spec
