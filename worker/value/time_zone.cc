#include "worker/value/time_zone.h"

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string>

#include "worker/value/text.h"
#include "worker/value/time.h"

namespace millrace::expr {
namespace {

// Names come from manifests and records. Abseil would open any path, and remembers every name that it failed to load.
bool names_zone_file(std::string_view name) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '/' || c == '_' || c == '-' || c == '+'; };
  if (name.empty() || !absl::ascii_isupper(name[0]) || !std::all_of(name.begin(), name.end(), allowed) ||
      name.find("//") != std::string_view::npos || name.ends_with('/')) {
    return false;
  }
  const char* folder = std::getenv("TZDIR");
  const std::string path = std::string(folder != nullptr ? folder : "/usr/share/zoneinfo") + "/" + std::string(name);
  return access(path.c_str(), R_OK) == 0;
}

}  // namespace

struct TimeZone::Rules {
  absl::TimeZone zone;
};

std::optional<TimeZone> TimeZone::named(std::string_view name) {
  TimeZone zone;
  if (name == "UTC" || name == "Z") return zone;
  const bool lacks_sign = !name.empty() && is_digit(name[0]);
  if (const auto offset = parse_utc_offset((lacks_sign ? "+" : "") + std::string(name))) {
    zone.offset_seconds_ = *offset;
    return zone;
  }
  // An expression may ask once per record. There are a few hundred zones.
  thread_local std::map<std::string, TimeZone, std::less<>> loaded;
  if (const auto known = loaded.find(name); known != loaded.end()) return known->second;
  Rules rules;
  if (!names_zone_file(name) || !absl::LoadTimeZone(name, &rules.zone)) return std::nullopt;
  zone.rules_ = std::make_shared<const Rules>(rules);
  loaded.emplace(name, zone);
  return zone;
}

std::int64_t TimeZone::to_local(std::int64_t epoch_seconds) const {
  return epoch_seconds + (rules_ ? rules_->zone.At(absl::FromUnixSeconds(epoch_seconds)).offset : offset_seconds_);
}

std::int64_t TimeZone::to_epoch(std::int64_t local_seconds) const {
  if (!rules_) return local_seconds - offset_seconds_;
  return absl::ToUnixSeconds(rules_->zone.At(absl::CivilSecond(1970) + local_seconds).pre);
}

std::int64_t TimeZone::first_reaches(std::int64_t local_seconds) const {
  if (!rules_) return local_seconds - offset_seconds_;
  const absl::TimeZone::TimeInfo found = rules_->zone.At(absl::CivilSecond(1970) + local_seconds);
  return absl::ToUnixSeconds(found.kind == absl::TimeZone::TimeInfo::SKIPPED ? found.trans : found.pre);
}

std::optional<std::int64_t> TimeZone::to_epoch(std::int64_t local_seconds, std::string_view abbreviation) const {
  if (!rules_) return std::nullopt;
  const absl::TimeZone::TimeInfo both = rules_->zone.At(absl::CivilSecond(1970) + local_seconds);
  for (const absl::Time time : {both.pre, both.post}) {
    const absl::TimeZone::CivilInfo clocks = rules_->zone.At(time);
    if (clocks.zone_abbr == abbreviation) return local_seconds - clocks.offset;
  }
  return std::nullopt;
}

std::string TimeZone::abbreviation(std::int64_t epoch_seconds) const {
  const absl::TimeZone zone = rules_ ? rules_->zone : absl::FixedTimeZone(static_cast<int>(offset_seconds_));
  return zone.At(absl::FromUnixSeconds(epoch_seconds)).zone_abbr;
}

}  // namespace millrace::expr
