#include "operator/kube/json.h"

#include <fmt/format.h>

#include <ctime>

#include "common/base/units.h"

namespace millrace::op {
namespace {

std::string format_seconds(Millis since_epoch) {
  const std::time_t seconds = since_epoch / 1000;
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}", utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday,
                     utc.tm_hour, utc.tm_min, utc.tm_sec);
}

}  // namespace

ObjectName name_of(const Json& object) {
  return {text_at(object, "metadata.namespace"), text_at(object, "metadata.name")};
}

bool is_being_deleted(const Json& object) { return !at(object, "metadata.deletionTimestamp").is_null(); }

std::optional<std::int64_t> count_at(const Json& object, std::string_view path) {
  constexpr std::int64_t kMaxCount = std::int64_t{1} << 48U;
  const std::optional<std::int64_t> count = integer_at(object, path);
  return count >= 0 && count <= kMaxCount ? count : std::nullopt;
}

std::optional<Millis> time_at(const Json& object, std::string_view path) {
  return spec::parse_time(text_at(object, path));
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string format_time(Millis since_epoch) { return format_seconds(since_epoch) + "Z"; }

std::string format_micro_time(Millis since_epoch) {
  return fmt::format("{}.{:03}000Z", format_seconds(since_epoch), since_epoch % 1000);
}

}  // namespace millrace::op
