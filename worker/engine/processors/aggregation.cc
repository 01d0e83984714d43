#include "worker/engine/processors/aggregation.h"

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "worker/engine/processors/fields.h"

namespace millrace::processors {
namespace {

class CountAdder final : public InPlaceAdder {
 public:
  explicit CountAdder(const EntryStore& store) : store_(store) {}

  [[nodiscard]] bool takes(std::string_view key, const CacheEntry& entry) const override {
    return entry.value.is(expr::Kind::kInt) && store_.surely_fits(key, 0);
  }
  bool add(const Record& record, std::string_view key, CacheEntry& entry) override {
    if (!takes(key, entry)) return false;
    entry.value = Value::integer(entry.value.as_int() + record.copies);
    return true;
  }
  void merge(CacheEntry& entry, const CacheEntry& sum) const override {
    entry.value = Value::integer(entry.value.as_int() + sum.value.as_int());
  }
  [[nodiscard]] bool reads_window() const override { return false; }
  [[nodiscard]] std::size_t most_heap_bytes() const override { return 0; }

 private:
  const EntryStore& store_;
};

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
  [[nodiscard]] std::unique_ptr<InPlaceAdder> in_place_adder(const EntryStore& store) const override {
    return store.keeps_integers() ? std::make_unique<CountAdder>(store) : nullptr;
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
