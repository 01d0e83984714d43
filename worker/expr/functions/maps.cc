#include <algorithm>
#include <array>
#include <vector>

#include "worker/expr/functions/function.h"

namespace millrace::expr {
namespace {

// Null adds nothing, so that it serves for the missing side of a join.
Value merge(const Call& call) {
  const Value other = call[1].resolved();
  if (other.is_null()) return call[0];
  if (!other.is(Kind::kMap)) return type_error("merge", {call[0], other});
  std::vector<MapEntry> entries(call[0].entries().begin(), call[0].entries().end());
  entries.insert(entries.end(), other.entries().begin(), other.entries().end());
  return Value::take_map(entries).with_branch(call[0].branch());
}

Value without(const Call& call) {
  std::vector<const Value*> dropped;
  for (const Value& key : call[1].items()) dropped.push_back(call[0].find(key.resolved()));
  std::ranges::sort(dropped);
  std::vector<MapEntry> kept;
  for (const MapEntry& entry : call[0].entries()) {
    if (!std::ranges::binary_search(dropped, &entry.value)) kept.push_back(entry);
  }
  return Value::take_map(kept).with_branch(call[0].branch());
}

constexpr auto kFunctions = std::to_array<Function>({
    {".merge", "m*", merge},
    {".without", "ml", without},
});

}  // namespace

std::span<const Function> map_functions() { return kFunctions; }

}  // namespace millrace::expr
