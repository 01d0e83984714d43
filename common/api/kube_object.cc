#include "common/api/kube_object.h"

#include <fmt/format.h>

#include <ctime>
#include <nlohmann/json.hpp>

namespace millrace::kube {
namespace {

const Json& null() {
  static const Json value;
  return value;
}

const Json& member(const Json& object, std::string_view name) {
  const auto found = object.find(name);
  return found == object.end() ? null() : *found;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

}  // namespace

const Json& at(const Json& object, std::string_view path) {
  const std::size_t dot = path.find('.');
  const Json& first = member(object, path.substr(0, dot));
  return dot == std::string_view::npos ? first : at(first, path.substr(dot + 1));
}

std::string text_at(const Json& object, std::string_view path) { return text_of(at(object, path)); }

std::optional<std::int64_t> integer_at(const Json& object, std::string_view path) {
  return as_integer(at(object, path));
}

std::optional<std::int64_t> as_integer(const Json& value) {
  if (!value.is_number_integer()) return std::nullopt;
  return value.get<std::int64_t>();
}

std::optional<std::int64_t> as_count(const Json& value) {
  constexpr std::int64_t kMaxCount = std::int64_t{1} << 48U;
  const std::optional<std::int64_t> count = as_integer(value);
  return count >= 0 && count <= kMaxCount ? count : std::nullopt;
}

std::string annotation(const Json& object, std::string_view name) {
  return text_of(member(at(object, "metadata.annotations"), name));
}

std::string label(const Json& object, std::string_view name) {
  return text_of(member(at(object, "metadata.labels"), name));
}

const Json& condition(const Json& object, std::string_view type) {
  for (const Json& entry : at(object, "status.conditions")) {
    if (text_at(entry, "type") == type) return entry;
  }
  return null();
}

std::string format_time(Millis since_epoch) {
  const std::time_t seconds = since_epoch / 1000;
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z", utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday,
                     utc.tm_hour, utc.tm_min, utc.tm_sec);
}

}  // namespace millrace::kube
