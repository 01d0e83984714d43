#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/api/kube_object.h"
#include "common/base/clock.h"
#include "operator/model/resource.h"

// The API server's objects, read and written.
namespace millrace::op {

using kube::annotation;
using kube::at;
using kube::condition;
using kube::format_time;
using kube::integer_at;
using kube::Json;
using kube::label;
using kube::text_at;

ObjectName name_of(const Json& object);
bool is_being_deleted(const Json& object);

// Empty unless kube::as_count takes the value at `path`.
std::optional<std::int64_t> count_at(const Json& object, std::string_view path);

// Empty unless there is an RFC 3339 time at `path`.
std::optional<Millis> time_at(const Json& object, std::string_view path);

inline Json list_of(Json only) { return Json::array({std::move(only)}); }

// Compact, with U+FFFD in place of bytes that are not UTF-8.
std::string to_text(const Json& value);

// As Kubernetes writes a MicroTime.
std::string format_micro_time(Millis since_epoch);

}  // namespace millrace::op
