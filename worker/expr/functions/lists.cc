#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "worker/expr/functions/function.h"
#include "worker/value/compare.h"
#include "worker/value/json.h"

namespace millrace::expr {
namespace {

Value list_size(const Call& call) { return Value::integer(std::ssize(call[0].items())); }
Value map_size(const Call& call) { return Value::integer(std::ssize(call[0].entries())); }

Value range(const Call& call) {
  if (call.integer(0) < 0) return Value::error("`lists.range` takes no negative size");
  call.budget.spend(call[0].as_uint());
  std::vector<Value> numbers;
  numbers.reserve(call[0].as_uint());
  for (std::int64_t i = 0; i < call.integer(0); ++i) numbers.push_back(Value::integer(i));
  return Value::take_list(numbers);
}

Value slice(const Call& call) {
  const std::span<const Value> items = call[0].items();
  const std::int64_t start = call.integer(1);
  const std::int64_t end = call.integer(2);
  if (start < 0 || start > end || end > std::ssize(items)) {
    return Value::error("cannot slice from " + describe(call[1]) + " to " + describe(call[2]) + " in a list of " +
                        std::to_string(items.size()));
  }
  return Value::list({items.begin() + start, items.begin() + end});
}

void flatten_into(std::vector<Value>& out, const Value& list, std::int64_t depth) {
  for (const Value& item : list.items()) {
    if (depth > 0 && item.resolved().is(Kind::kList)) {
      flatten_into(out, item.resolved(), depth - 1);
    } else {
      out.push_back(item);
    }
  }
}

Value flatten(const Call& call) {
  const std::int64_t depth = call.has(1) ? call.integer(1) : 1;
  if (depth < 0) return Value::error("`flatten` takes no negative depth");
  std::vector<Value> items;
  flatten_into(items, call[0], depth);
  return Value::take_list(items);
}

Value distinct(const Call& call) {
  std::vector<Value> kept;
  for (const Value& item : call[0].items()) {
    call.budget.spend(kept.size() * (1 + item.memory_bytes() / 256) / 4);
    if (std::find(kept.begin(), kept.end(), item) == kept.end()) kept.push_back(item);
  }
  return Value::take_list(kept);
}

// An error unless all the items can be compared with each other.
Value check_ordered(std::string_view function, const Value& list) {
  for (const Value& item : list.items()) {
    const Value first = list.items()[0].resolved();
    if (order_of(first, item.resolved()) == Order::kIncomparable) return type_error(function, {first, item});
  }
  return {};
}

Value sum(const Call& call) {
  Value total = Value::integer(0);
  for (const Value& item : call[0].items()) {
    const Value number = item.resolved();
    if (!number.is_number()) return type_error("sum", {number});
    total = add_numbers(total, number);
    if (failed(total)) break;
  }
  return total;
}

template <bool kFirst>
Value end_item(const Call& call) {
  const std::span<const Value> items = call[0].items();
  if (items.empty()) return Value::empty_optional();
  return Value::optional(kFirst ? items.front() : items.back());
}

constexpr auto kFunctions = std::to_array<Function>({
    {"size", "l", list_size, true},
    {".size", "l", list_size, true},
    {"size", "m", map_size, true},
    {".size", "m", map_size, true},
    {"lists.range", "i", range, true},
    {".slice", "lii", slice},
    {".flatten", "l|i", flatten},
    {".distinct", "l", distinct},
    {".reverse", "l", [](const Call& call) { return Value::list({call[0].items().rbegin(), call[0].items().rend()}); }},
    {".sort", "l", [](const Call& call) { return sorted_by(call[0].items(), call[0], call.budget); }},
    {".first", "l", end_item<true>, true},
    {".last", "l", end_item<false>, true},
    {".sum", "l", sum},
    {".min", "l", [](const Call& call) { return extreme_of("min", call[0], -1); }},
    {".max", "l", [](const Call& call) { return extreme_of("max", call[0], 1); }},
});

}  // namespace

std::span<const Function> list_functions() { return kFunctions; }

Value sorted_by(std::span<const Value> items, const Value& keys, Budget& budget) {
  if (Value problem = check_ordered("sort", keys); failed(problem)) return problem;
  budget.spend_bytes(keys.memory_bytes() * std::bit_width(items.size()));
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return compare(keys.items()[a], keys.items()[b]) < 0; });
  std::vector<Value> sorted;
  sorted.reserve(items.size());
  for (const std::size_t index : order) sorted.push_back(items[index]);
  return Value::take_list(sorted);
}

Value extreme_of(std::string_view function, const Value& list, int direction) {
  if (list.items().empty()) return Value::error("`" + std::string(function) + "` needs at least one value");
  if (Value problem = check_ordered(function, list); failed(problem)) return problem;
  return *std::max_element(list.items().begin(), list.items().end(),
                           [&](const Value& a, const Value& b) { return compare(a, b) * direction < 0; });
}

}  // namespace millrace::expr
