#include "common/api/kube_object.h"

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
  const Json& value = at(object, path);
  if (!value.is_number_integer()) return std::nullopt;
  return value.get<std::int64_t>();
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

}  // namespace millrace::kube
