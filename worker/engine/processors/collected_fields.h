#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "worker/engine/processors/collector.h"
#include "worker/engine/processors/fields.h"
#include "worker/plan/fields.h"

namespace millrace::processors {

// One task's aggregation of fields of which some remember many values. The FieldSet computes the others, and stores the
// results of all.
//
// For each record: call `begin`, compute the updates, `settle` each that will be stored, and `save`. If the record is
// refused, call `refuse` in place of the last two.
class CollectedFields final : public Aggregation {
 public:
  // Null if the aggregation has no such field. `groups` is its store, and must outlive the result.
  static std::shared_ptr<CollectedFields> make(Context& context, const Aggregate& aggregate, WindowKind opens,
                                               EntryStore& groups);
  CollectedFields(Context& context, const Aggregate& aggregate, WindowKind opens, EntryStore& groups);
  ~CollectedFields() override;

  // `group` must stay valid until `save`. `stream_time` counts the record.
  void begin(const Record& record, std::string_view group, Millis stream_time);

  void start(const Record& record, CacheEntry& entry) const override;
  void add(const Record& record, CacheEntry& entry) const override;
  void subtract(const Record& record, CacheEntry& entry) const override;
  void merge(const Record& record, CacheEntry& entry, const CacheEntry& other) const override;

  // Takes a table's row out of the fields that know it by its id, and returns whether any did. Call it before `add`.
  bool withdraw(const Record& change, CacheEntry& entry) const;
  // For an entry that is too large after `withdraw`: leaves the values that moved up out of the result in which they
  // take the most room. Their rows stay. Returns false if no result has any.
  bool hide_promoted(CacheEntry& entry) const;
  // `entry` is a copy of the stored one of the window `from`, and gets rows of its own.
  void copy_rows(const Window& from, const Window& to, CacheEntry& entry) const;

  [[nodiscard]] std::size_t staged() const { return shared_->rows ? shared_->rows->staged() : 0; }
  void undo_to(std::size_t staged);
  void refuse();
  [[nodiscard]] bool needs_settling() const { return has_sketch_; }
  void settle(const std::optional<Window>& window, CacheEntry& entry);
  void save(Millis timestamp);

  // Whether the record cannot be taken yet, since it merges two sessions that both have many values. Undo it, call
  // `merge_slice`, and try again.
  [[nodiscard]] bool awaits_merge() const { return shared_->long_merge.has_value(); }
  void merge_slice(Millis timestamp);

  // Each erases a slice of rows, and returns whether none is left: those of sessions that have expired; those of a
  // group without a window.
  bool erase_expired(Millis timestamp);
  bool forget(std::string_view group, Millis timestamp);

 private:
  struct Member {
    std::size_t index = 0;  // Among the fields.
    topology::FieldMemory memory = topology::FieldMemory::kList;
    std::unique_ptr<Collector> collector;
  };

  template <typename Change>
  void change_each(CacheEntry& entry, const Change& change) const;
  [[nodiscard]] std::vector<RowSet> sets_of(CacheEntry entry) const;

  std::shared_ptr<const FieldSet> fields_;
  EntryStore& groups_;
  Millis grace_;
  std::unique_ptr<Collecting> shared_;
  std::vector<Member> members_;
  bool has_sketch_ = false;
};

}  // namespace millrace::processors
