#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "worker/engine/processors/aggregator.h"
#include "worker/engine/processors/collected_fields.h"
#include "worker/engine/processors/sliced.h"

namespace millrace::processors {
namespace {

class SessionAggregator final : public Aggregator {
 public:
  SessionAggregator(Context& context, const Aggregate& aggregate, const Windows& windows)
      : Aggregator(context, aggregate, WindowKind::kSession),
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

// For sessions whose fields have rows. One record can merge, or let expire, any number of those.
class SlicedSessions final : public SlicedProcessor {
 public:
  SlicedSessions(Context& context, const Aggregate& aggregate, const Windows& windows)
      : SlicedProcessor(context, *aggregate.values, Origins::kKept), sessions_(context, aggregate, windows) {}

  void flush() override { sessions_.flush(); }

 private:
  // The checkpoint is true once the record has been taken.
  bool work(Input input, const Record& record, Value& checkpoint) override {
    if (input == Input::kTime) {
      sessions_.advance_time(record.timestamp);
      return true;
    }
    CollectedFields& fields = *sessions_.collected();
    if (checkpoint.is_null()) {
      sessions_.process(record);
      if (fields.awaits_merge()) {
        fields.merge_slice(record.timestamp);
        return false;
      }
      checkpoint = Value::boolean(true);
    }
    return fields.erase_expired(record.timestamp);
  }

  SessionAggregator sessions_;
};

}  // namespace

std::unique_ptr<Processor> make_session_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows) {
  if (aggregate.values) return std::make_unique<SlicedSessions>(context, aggregate, windows);
  return std::make_unique<SessionAggregator>(context, aggregate, windows);
}

}  // namespace millrace::processors
