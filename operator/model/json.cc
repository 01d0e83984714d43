#include "operator/model/json.h"

#include <fmt/format.h>

#include "common/base/units.h"

namespace millrace::op {

ObjectName name_of(const Json& object) {
  return {text_at(object, "metadata.namespace"), text_at(object, "metadata.name")};
}

bool is_being_deleted(const Json& object) { return !at(object, "metadata.deletionTimestamp").is_null(); }

std::optional<std::int64_t> count_at(const Json& object, std::string_view path) {
  return kube::as_count(at(object, path));
}

std::optional<Millis> time_at(const Json& object, std::string_view path) {
  return spec::parse_time(text_at(object, path));
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string format_micro_time(Millis since_epoch) {
  std::string text = format_time(since_epoch);
  return text.insert(text.size() - 1, fmt::format(".{:03}000", since_epoch % 1000));
}

}  // namespace millrace::op
