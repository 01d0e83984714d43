#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/clock.h"

// Reading objects whose fields may be missing or of another type than expected. None of this throws.
namespace millrace::kube {

using Json = nlohmann::json;

// The value at a path such as "metadata.name", or null.
const Json& at(const Json& object, std::string_view path);

// Empty unless there is a string at `path`.
std::string text_at(const Json& object, std::string_view path);

std::optional<std::int64_t> integer_at(const Json& object, std::string_view path);
std::optional<std::int64_t> as_integer(const Json& value);

// A whole number, unless it is negative or so large that a sum over workers could overflow.
std::optional<std::int64_t> as_count(const Json& value);

// Empty when the object has none of that name. Their names have dots, so no path reaches them.
std::string annotation(const Json& object, std::string_view name);
std::string label(const Json& object, std::string_view name);

// The entry of status.conditions with that type, or null.
const Json& condition(const Json& object, std::string_view type);

// As Kubernetes writes a Time: in whole seconds.
std::string format_time(Millis since_epoch);

}  // namespace millrace::kube
