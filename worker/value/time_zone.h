#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace millrace::expr {

// Threads may share one.
class TimeZone {
 public:
  // `UTC`, an IANA name such as `Europe/Paris`, or an offset such as `+01:00`. Nothing for any other name.
  static std::optional<TimeZone> named(std::string_view name);

  // Local seconds count from 1970-01-01 00:00 on the zone's clocks. A local time that happens twice is taken as the
  // earlier, and one that is skipped moves forward, as in java.time.
  [[nodiscard]] std::int64_t to_local(std::int64_t epoch_seconds) const;
  [[nodiscard]] std::int64_t to_epoch(std::int64_t local_seconds) const;
  // The first instant at which the clocks show that time or a later one. Unlike `to_epoch`, it never goes back.
  [[nodiscard]] std::int64_t first_reaches(std::int64_t local_seconds) const;
  // Nothing unless the zone's clocks go by that abbreviation, such as CEST, at that local time.
  [[nodiscard]] std::optional<std::int64_t> to_epoch(std::int64_t local_seconds, std::string_view abbreviation) const;
  [[nodiscard]] std::string abbreviation(std::int64_t epoch_seconds) const;

 private:
  struct Rules;
  std::shared_ptr<const Rules> rules_;  // Null for a fixed offset.
  std::int64_t offset_seconds_ = 0;
};

}  // namespace millrace::expr
