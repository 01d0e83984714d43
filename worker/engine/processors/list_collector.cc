// `topN`, `bottomN` and `collect` on a stream. No value that has left the list can come back, so the group's entry
// holds all there is to remember: its working value lists what each value of the result was chosen by.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "worker/engine/processors/collector.h"
#include "worker/engine/processors/order_key.h"

namespace millrace::processors {
namespace {

using expr::Kind;

class ListCollector final : public Collector {
 public:
  ListCollector(const Field& field, Collecting& shared)
      : field_(field), shared_(shared), keeps_arrivals_(field.by && shared.opens == WindowKind::kSession) {}

  void add(const Record& record, const Value& value, State& state) override {
    Item item{.measure = Value::integer(record.timestamp), .arrival = keeps_arrivals_ ? shared_.arrival : 0};
    if (field_.by) {
      const Value by = without_optional(field_.by(record));
      if (by.is_null()) return;
      item.measure = Value::string(order_key(by));
      if (const std::size_t size = size_of(state); size > 0) {
        const Value last = state.working.items()[(size - 1) * stride()].resolved();
        require_comparable(by, item.measure.text(), last.text());
        if (size == field_.limit && order(item.measure, last) >= 0) return;
      }
    }
    item.value = value.owned();
    std::vector<Item> items = items_of(state);
    // After a restart the count of arrivals may be a little behind.
    for (const Item& earlier : items) item.arrival = std::max(item.arrival, earlier.arrival);
    const auto place = std::ranges::upper_bound(items, item, comes_before());
    items.insert(place, std::move(item));
    keep(items, state);
  }

  void merge(const Record& /*record*/, State& state, const State& other) override {
    const std::vector<Item> mine = items_of(state);
    const std::vector<Item> theirs = items_of(other);
    if (field_.by && !mine.empty() && !theirs.empty()) {
      require_comparable(theirs.front().value, theirs.front().measure.text(), mine.front().measure.text());
    }
    std::vector<Item> items;
    std::ranges::merge(mine, theirs, std::back_inserter(items), comes_before());
    keep(items, state);
  }

 private:
  struct Item {
    Value measure;             // The order key of its `by`, or its timestamp.
    std::int64_t arrival = 0;  // Only sessions need it, since their lists merge.
    Value value;
  };

  [[nodiscard]] std::size_t stride() const { return keeps_arrivals_ ? 2 : 1; }
  [[nodiscard]] std::size_t size_of(const State& state) const {
    return state.working.is(Kind::kList) ? state.working.items().size() / stride() : 0;
  }
  [[nodiscard]] int order(const Value& left, const Value& right) const {
    return field_.kind == FieldKind::kTopN ? expr::compare(right, left) : expr::compare(left, right);
  }

  struct ComesBefore {
    const ListCollector* list;
    bool operator()(const Item& left, const Item& right) const {
      const int order = list->order(left.measure, right.measure);
      return order != 0 ? order < 0 : left.arrival < right.arrival;
    }
  };
  [[nodiscard]] ComesBefore comes_before() const { return {this}; }

  [[nodiscard]] std::vector<Item> items_of(const State& state) const {
    const Value values = state.result.resolved();
    const std::size_t size = values.is(Kind::kList) ? std::min(size_of(state), values.items().size()) : 0;
    std::vector<Item> items;
    items.reserve(size + 1);
    for (std::size_t i = 0; i < size; ++i) {
      const std::span<const Value> working = state.working.items().subspan(i * stride());
      items.push_back({working[0].resolved(), keeps_arrivals_ ? working[1].resolved().as_int() : 0, values.items()[i]});
    }
    return items;
  }

  void keep(std::vector<Item>& items, State& state) const {
    const std::size_t size = std::min(items.size(), field_.limit);
    std::vector<Value> values;
    std::vector<Value> working;
    values.reserve(size);
    working.reserve(size * stride());
    for (Item& item : std::span(items).subspan(field_.by ? 0 : items.size() - size, size)) {
      values.push_back(std::move(item.value));
      working.push_back(std::move(item.measure));
      if (keeps_arrivals_) working.push_back(Value::integer(item.arrival));
    }
    state = {Value::take_list(values).owned(), Value::take_list(working).owned()};
  }

  const Field& field_;
  const Collecting& shared_;
  bool keeps_arrivals_;
};

}  // namespace

std::unique_ptr<Collector> make_list_collector(const Field& field, Collecting& shared) {
  return std::make_unique<ListCollector>(field, shared);
}

}  // namespace millrace::processors
