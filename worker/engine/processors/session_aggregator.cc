#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "worker/engine/processors/aggregator.h"

namespace millrace::processors {
namespace {

class SessionAggregator final : public Aggregator {
 public:
  SessionAggregator(Context& context, const Aggregate& aggregate, const Windows& windows)
      : Aggregator(context, aggregate),
        gap_(windows.size),
        grace_(windows.grace),
        oldest_(std::max(gap_ + grace_, aggregate.store.definition.retention_ms - 1)) {}

  void flush() override {
    Aggregator::flush();
    latest_.clear();
  }

 private:
  [[nodiscard]] bool keeps_headers() const override { return false; }

  bool aggregate(const Record& record, std::string_view key) override {
    // The store may keep sessions for longer, which must not change what is merged.
    const Millis earliest_end = std::max(record.timestamp - gap_, time_with(record) - oldest_);
    const bool is_latest = find_neighbours(key, record.timestamp, earliest_end);
    const Window alone{record.timestamp, record.timestamp};
    Window merged = alone;
    for (const Window& neighbour : neighbours_) {
      merged = {std::min(merged.start, neighbour.start), std::max(merged.end, neighbour.end)};
    }
    if (merged.end < time_with(record) - grace_ - gap_) return false;

    Record in_window = record;
    in_window.window = merged;
    total_.reset();
    aggregation().start(in_window, total_);
    for (const Window& neighbour : neighbours_) {
      aggregation().merge(in_window, total_, store().slot(key, neighbour).value());
      if (merged != alone) stage(key, neighbour, neighbour.end);
    }
    aggregation().add(in_window, total_);

    Update& update = stage(key, merged, merged.end);
    std::swap(update.entry, total_);
    update.reported_old = Value();
    if (is_latest) latest_[key] = merged;
    return true;
  }

  // Finds the sessions within the gap of `time`, and returns whether the key has none after them.
  bool find_neighbours(std::string_view key, Millis time, Millis earliest_end) {
    neighbours_.clear();
    // The store has the last word, since that session may have expired, merged, or failed to be stored.
    const auto known = latest_.find(key);
    if (known != latest_.end() && time >= known->second.start && store().get(key, known->second) != nullptr) {
      if (earliest_end <= known->second.end) neighbours_.push_back(known->second);
      return true;
    }
    EntryScan sessions = store().scan_windows(key, earliest_end, state::kLatest);
    while (const EntryItem* session = sessions.next()) {
      if (session->tail > time + gap_) return false;
      neighbours_.push_back({session->tail, session->time});
    }
    return true;
  }

  Millis gap_;
  Millis grace_;
  Millis oldest_;  // How far behind stream time a session may end and still be merged.
  std::vector<Window> neighbours_;
  CacheEntry total_;
  // The latest session of the keys written since the last commit, which spares records in order a scan. Each stands
  // for an entry in the write buffer, whose limit so bounds it.
  absl::flat_hash_map<std::string, Window> latest_;
};

}  // namespace

std::unique_ptr<Processor> make_session_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows) {
  return std::make_unique<SessionAggregator>(context, aggregate, windows);
}

}  // namespace millrace::processors
