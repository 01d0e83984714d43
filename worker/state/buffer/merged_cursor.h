#pragma once

#include <memory>
#include <string>
#include <vector>

#include "worker/state/buffer/buffered_store.h"

namespace millrace::state {

struct ScanPlan {
  std::vector<KeyRange> ranges;  // In ascending order.
  Order order = Order::kByKey;
  Direction direction = Direction::kForward;
  std::int64_t max_tail = kLatest;
};

// Walks the write buffer and the engine together. It needs no iterator of either, only the ranges that are left and a
// few rows copied ahead from the engine, so nothing that happens between two steps can invalidate it.
class MergedCursor final : public Cursor {
 public:
  MergedCursor(BufferedStore& store, ScanPlan plan);
  const Entry* next() override;

 private:
  struct EngineRow {
    std::string_view key;
    std::string_view stored;
  };
  // What a step found: a written entry, or else a row of the engine.
  struct Found {
    const Entry* written = nullptr;
    EngineRow row;
  };

  [[nodiscard]] bool forward() const { return plan_.direction == Direction::kForward; }
  [[nodiscard]] bool comes_before(std::string_view left, std::string_view right) const;
  [[nodiscard]] bool within(std::string_view key, std::string_view limit) const;
  [[nodiscard]] bool wanted(const EntryId& id) const;
  std::string& near_end(KeyRange& range) const { return forward() ? range.from : range.to; }

  std::optional<Found> step(KeyRange& range);
  std::optional<Found> take_nearest(KeyRange& range, std::string_view& key);
  const BufferedStore::SortedWrites::value_type* nearest_written(const KeyRange& range);
  std::optional<EngineRow> nearest_row(const KeyRange& range);
  void read_ahead(const KeyRange& range);
  void remember_empty(std::string_view near, std::string_view far);
  const Entry* entry_of(const EngineRow& row);

  BufferedStore& store_;
  ScanPlan plan_;  // Its ranges shrink as the scan goes on, and the current one is last.
  std::string step_began_at_;
  std::string limit_;  // Where the stretch being scanned ends.

  // Where the last search of the buffer ended. Between two commits the buffer only grows, so its size tells of changes.
  struct WrittenPlace {
    BufferedStore::SortedWrites::const_iterator at;
    std::size_t size = 0;
  };
  std::optional<WrittenPlace> last_written_;

  struct RowSizes {
    std::size_t key = 0;
    std::size_t stored = 0;
  };
  std::string ahead_bytes_;
  std::vector<RowSizes> ahead_;
  std::size_t ahead_index_ = 0;
  std::size_t ahead_offset_ = 0;
  std::optional<std::string> read_up_to_;  // Set if the engine has no more rows before this limit.
  std::size_t rows_per_read_;
  std::uint64_t generation_;

  std::unique_ptr<Entry> decoded_;
  std::string key_scratch_;
};

}  // namespace millrace::state
