#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/processors/aggregation.h"
#include "worker/engine/processors/entry_store.h"
#include "worker/value/number.h"

namespace millrace::processors {

// Adds records to entries in place, for one task. It takes only ordinary entries and records: those whose numbers and
// sizes are so far from any limit that adding cannot fail, and gives the same however the records are grouped.
class InPlaceAdder {
 public:
  virtual ~InPlaceAdder() = default;
  // Whether the entry is ordinary, and its changelog has room for it whatever is added.
  [[nodiscard]] virtual bool takes(std::string_view key, const CacheEntry& entry) const = 0;
  // As Aggregation::add, and leaves the entry storable. Returns false, with nothing changed, unless it takes both.
  virtual bool add(const Record& record, std::string_view key, CacheEntry& entry) = 0;
  // The same as adding the records of `sum`, which come from `start` and `add`. It must take `entry`.
  virtual void merge(CacheEntry& entry, const CacheEntry& sum) const = 0;
  // Whether a record may add something else to each of its windows.
  [[nodiscard]] virtual bool reads_window() const = 0;
  // Of an entry that it has added to.
  [[nodiscard]] virtual std::size_t most_heap_bytes() const = 0;
};

// Each method changes a working copy, which is thrown away if the method throws. The copy may borrow afterwards.
class Aggregation {
 public:
  virtual ~Aggregation() = default;
  // `entry` is empty, and may stay so.
  virtual void start(const Record& record, CacheEntry& entry) const = 0;
  virtual void add(const Record& record, CacheEntry& entry) const = 0;
  virtual void subtract(const Record& record, CacheEntry& entry) const = 0;
  virtual void merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const = 0;
  // Null if every addition needs a working copy. `store` and this object must outlive the result.
  [[nodiscard]] virtual std::unique_ptr<InPlaceAdder> in_place_adder(const EntryStore& /*store*/) const {
    return nullptr;
  }
};

// The `fields` of an aggregate. They are stored as a map of their results, which ends with one more entry where a
// field needs more than its result to carry on. Fields are found by name, so an app may add and remove them.
class FieldSet final : public Aggregation {
 public:
  // Only a set that is `of_table` can subtract, and it cannot merge. Its entries have each field twice, and the second
  // holds a total's census (totals.h) as its result.
  FieldSet(std::vector<Field> fields, bool of_table);

  void start(const Record& record, CacheEntry& entry) const override;
  void add(const Record& record, CacheEntry& entry) const override;
  void subtract(const Record& record, CacheEntry& entry) const override;
  void merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const override;
  [[nodiscard]] std::unique_ptr<InPlaceAdder> in_place_adder(const EntryStore& store) const override;

  // A field that remembers many values is only stored here. CollectedFields computes it.
  [[nodiscard]] bool needs_collectors() const { return computed_.size() < fields_.size(); }
  [[nodiscard]] const std::vector<Field>& fields() const { return fields_; }
  [[nodiscard]] bool of_table() const { return of_table_; }
  // Gives the entry its `fields`, unless it has them.
  void lay_out(CacheEntry& entry) const;

  [[nodiscard]] Value visible(const CacheEntry& entry) const;
  [[nodiscard]] Value stored(const CacheEntry& entry) const;
  // As `most_encoded_bytes` of `stored`, without building that.
  [[nodiscard]] std::size_t most_stored_bytes(const CacheEntry& entry) const;

 private:
  template <typename Change>
  void change_each(const Change& change) const;
  void change_row(const Record& record, CacheEntry& entry, expr::Sign sign) const;
  void append_results(const CacheEntry& entry, std::vector<expr::MapEntry>& entries) const;

  std::vector<Field> fields_;
  std::vector<std::size_t> computed_;  // Which of them it computes itself.
  bool of_table_;
  std::size_t most_fixed_bytes_ = 0;  // Of the names, and of results that are numbers.
};

}  // namespace millrace::processors
