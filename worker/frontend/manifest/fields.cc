#include "worker/frontend/manifest/fields.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>

#include "worker/plan/fields.h"
#include "worker/value/text.h"

namespace millrace::topology::manifest {
namespace {

using spec::Node;

// In the order of FieldKind.
spec::Words function_names() {
  spec::Words names;
  for (int kind = 0; kind <= static_cast<int>(FieldKind::kCollect); ++kind) {
    names.push_back(name_of(static_cast<FieldKind>(kind)));
  }
  return names;
}

std::size_t read_limit(spec::Reader& reader, const Node& map, std::string_view name) {
  return static_cast<std::size_t>(reader.integer(reader.required(map, name, "10"), 1, kMaxListedValues).value_or(1));
}

double read_percent(spec::Reader& reader, const Node& map) {
  const Node* node = reader.required(map, "p", "95");
  if (!spec::is_set(node)) return 0;
  const std::optional<double> percent = expr::parse_number<double>(node->text);
  if (percent && *percent >= 0 && *percent <= 100) return *percent;
  reader.report(*node, "must be a number from 0 to 100", "write 50 for the median, or 99.9");
  return 0;
}

void read_arguments(const Step& step, const Node& function, Field& field) {
  using enum FieldKind;
  spec::Reader& reader = step.reader();
  const bool is_list = field.kind == kTopN || field.kind == kBottomN;
  if (is_list || field.kind == kMinBy || field.kind == kMaxBy) {
    const Node& map =
        reader.object(&function, is_list ? spec::Words{"count", "by", "value"} : spec::Words{"by", "value"});
    if (is_list) field.limit = read_limit(reader, map, "count");
    field.by = step.function(reader.required(map, "by", "value.amount"));
    field.value = step.function(reader.required(map, "value", "value.id"));
  } else if (field.kind == kCollect) {
    const Node& map = reader.object(&function, {"value", "limit"});
    field.value = step.function(reader.required(map, "value", "value.id"));
    field.limit = read_limit(reader, map, "limit");
  } else if (field.kind == kPercentile) {
    const Node& map = reader.object(&function, {"of", "p"});
    field.value = step.function(reader.required(map, "of", "value.latency"));
    field.percent = read_percent(reader, map);
  } else if (field.kind != kCount || function.kind == Node::Kind::kScalar || !function.children.empty()) {
    field.value = step.function(&function);
  }
}

}  // namespace

Fields read_fields(const Step& step, const Node& map) {
  spec::Reader& reader = step.reader();
  const spec::Words functions = function_names();
  spec::Words known = functions;
  known.emplace_back("where");
  Fields fields;
  for (const Node& entry : step.value_fields(map, "{total: {sum: value.amount}}")) {
    Field& field = fields.emplace_back(Field{.name = entry.name});
    const Node& parts = reader.object(&entry, known);
    const Node* function = reader.one_of(parts, functions);
    if (function == nullptr) continue;
    field.kind = static_cast<FieldKind>(std::ranges::find(functions, function->name) - functions.begin());
    read_arguments(step, *function, field);
    if (spec::is_set(parts.find("where"))) field.where = step.predicate(parts.find("where"));
  }
  return fields;
}

}  // namespace millrace::topology::manifest
