#include "worker/plan/without_fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "worker/value/json.h"
#include "worker/value/json_document.h"

namespace millrace::topology {
namespace {

using expr::Kind;
using expr::detail::JsonDocument;

Value without(const Value& object, const std::vector<std::string>& names) {
  if (object.is_null()) return object;
  std::vector<expr::MapEntry> entries;
  if (object.is(Kind::kMap)) {
    entries.assign(object.entries().begin(), object.entries().end());
  } else if (object.is(Kind::kJson) && JsonDocument::of(object).is_object()) {
    entries = JsonDocument::of(object).exact_entries(0);
  } else if (object.is(Kind::kOpaque)) {
    return without(object.as_opaque().to_value(), names).owned();
  } else {
    throw expr::ValueError(
        fmt::format("only an object has fields to remove, and the value is {}", expr::describe(object)));
  }
  std::erase_if(entries, [&](const expr::MapEntry& entry) {
    return entry.key.is(Kind::kString) && std::ranges::count(names, entry.key.text()) > 0;
  });
  return object.branch() == 0 ? Value::take_map(entries) : Value::take_map(entries).with_branch(object.branch());
}

}  // namespace

Function without_fields(std::vector<std::string> names) {
  return [names = std::move(names)](const Record& record) { return without(record.value, names); };
}

}  // namespace millrace::topology
