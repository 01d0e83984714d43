#include "worker/plan/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <variant>

namespace millrace::topology {

std::string_view name_of(FieldKind kind) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"count", "sum", "min", "max", "avg", "first", "last", "minBy", "maxBy", "topN",
                                       "bottomN", "countDistinct", "approxCountDistinct", "percentile", "collect"});
  return kNames.at(static_cast<std::size_t>(kind));
}

FieldMemory memory_of(FieldKind kind, bool of_table) {
  using enum FieldKind;
  if (kind == kCount || kind == kSum || kind == kAvg) return FieldMemory::kFixed;
  if (kind == kPercentile) return FieldMemory::kHistogram;
  if (kind == kCountDistinct) return FieldMemory::kDistinct;
  if (kind == kApproxCountDistinct) return of_table ? FieldMemory::kDistinct : FieldMemory::kSketch;
  if (of_table) return FieldMemory::kOrdered;
  return kind == kTopN || kind == kBottomN || kind == kCollect ? FieldMemory::kList : FieldMemory::kFixed;
}

bool breaks_ties_by_arrival(const AggregateFunction& function) {
  const auto* fields = std::get_if<Fields>(&function);
  return fields != nullptr &&
         std::ranges::any_of(*fields, [](const Field& field) { return static_cast<bool>(field.by); });
}

void check_fields(const Origin& at, const Fields& fields) {
  if (fields.empty()) throw BuildError(at, "has no fields", "add one, such as a count");
  std::set<std::string_view> names;
  for (const Field& field : fields) {
    if (!names.insert(field.name).second) {
      throw BuildError(at, fmt::format("has two fields called {}", field.name), "rename one");
    }
    if (field.limit < 1 || field.limit > kMaxListedValues) {
      throw BuildError(at, fmt::format("field {} would list {} values", field.name, field.limit),
                       fmt::format("ask for 1 to {}", kMaxListedValues));
    }
    if (!(field.percent >= 0 && field.percent <= 100)) {
      throw BuildError(at, fmt::format("field {} asks for the percentile {}", field.name, field.percent),
                       "give a number from 0 to 100");
    }
  }
}

StoreSpec values_store(std::string name, steps::Aggregate::Input input, const std::optional<Windows>& windows) {
  const bool opens_sessions =
      windows && windows->kind == WindowKind::kSession && input == steps::Aggregate::Input::kStream;
  if (!windows || opens_sessions) return buffer_store(std::move(name), serde::bytes_format());
  StoreSpec spec = windowed_store(std::move(name), serde::bytes_format(), serde::exact_format(), *windows);
  // A row has one time, the one by which its window expires.
  spec.definition.kind = state::StoreKind::kWindow;
  spec.definition.window_size_ms = windows->size;
  return spec;
}

}  // namespace millrace::topology
