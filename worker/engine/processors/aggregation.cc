#include "worker/engine/processors/aggregation.h"

#include <fmt/core.h>

#include <utility>

#include "worker/engine/processors/fields.h"

namespace millrace::processors {
namespace {

class Counting final : public Aggregation {
 public:
  void start(const Record& /*record*/, CacheEntry& entry) const override { entry.value = Value::integer(0); }
  void add(const Record& record, CacheEntry& entry) const override {
    entry.value = Value::integer(count(entry) + record.copies);
  }
  void subtract(const Record& /*record*/, CacheEntry& entry) const override {
    entry.value = Value::integer(count(entry) - 1);
  }
  void merge(const Record& /*record*/, CacheEntry& entry, const CacheEntry& other) const override {
    entry.value = Value::integer(count(entry) + count(other));
  }

 private:
  static std::int64_t count(const CacheEntry& entry) {
    const Value number = entry.value.resolved();
    if (number.is(expr::Kind::kInt)) return number.as_int();
    if (number.is(expr::Kind::kDouble)) return static_cast<std::int64_t>(number.as_double());
    throw expr::ValueError(
        fmt::format("the store holds {} where a count should be; give it the value format long", number.type_name()));
  }
};

class Reducing final : public Aggregation {
 public:
  Reducing(Folder add, Folder subtract) : add_(std::move(add)), subtract_(std::move(subtract)) {}

  void start(const Record& /*record*/, CacheEntry& /*entry*/) const override {}
  void add(const Record& record, CacheEntry& entry) const override {
    entry.value = entry.empty() ? record.value : add_(record, entry.value).owned();
  }
  void subtract(const Record& record, CacheEntry& entry) const override {
    entry.value = subtract_(record, entry.value).owned();
  }
  void merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const override {
    add(record.with_value(other.value), entry);
  }

 private:
  Folder add_;
  Folder subtract_;
};

class Folding final : public Aggregation {
 public:
  Folding(Function init, Folder add, Folder subtract, Joiner merge)
      : init_(std::move(init)), add_(std::move(add)), subtract_(std::move(subtract)), merge_(std::move(merge)) {}

  void start(const Record& record, CacheEntry& entry) const override { entry.value = init_(record); }
  void add(const Record& record, CacheEntry& entry) const override { entry.value = add_(record, entry.value).owned(); }
  void subtract(const Record& record, CacheEntry& entry) const override {
    entry.value = subtract_(record, entry.value).owned();
  }
  void merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const override {
    entry.value = merge_(record, entry.value, other.value).owned();
  }

 private:
  Function init_;
  Folder add_;
  Folder subtract_;
  Joiner merge_;
};

}  // namespace

AggregationPtr counting() { return std::make_shared<Counting>(); }

AggregationPtr reducing(Folder add, Folder subtract) {
  return std::make_shared<Reducing>(std::move(add), std::move(subtract));
}

AggregationPtr folding(Function init, Folder add, Folder subtract, Joiner merge) {
  return std::make_shared<Folding>(std::move(init), std::move(add), std::move(subtract), std::move(merge));
}

}  // namespace millrace::processors
