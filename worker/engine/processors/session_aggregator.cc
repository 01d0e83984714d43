#include <algorithm>
#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "worker/engine/processors/aggregator.h"
#include "worker/engine/processors/collected_fields.h"
#include "worker/engine/processors/edit_horizon.h"
#include "worker/engine/processors/key_table.h"
#include "worker/engine/processors/sliced.h"

namespace millrace::processors {
namespace {

// How far behind stream time a session may end and still be merged.
Millis oldest_merged(const Aggregate& aggregate, const Windows& windows) {
  return std::max(windows.size + windows.grace, aggregate.store.definition.retention_ms - 1);
}

// A session's end is a part of its key in the store, so nearly every record moves it. Where changes may be deferred, a
// key's latest session therefore stays out of the store while it grows, until the flush or a record that is not its
// own.
class SessionAggregator final : public Aggregator {
 public:
  // No session that ends before `least_end` is merged.
  SessionAggregator(Context& context, const Aggregate& aggregate, const Windows& windows, Millis least_end = kNoTime)
      : Aggregator(context, aggregate, WindowKind::kSession),
        gap_(windows.size),
        oldest_(oldest_merged(aggregate, windows)),
        least_end_(least_end),
        latest_(context) {}

  void flush() override {
    for (auto& [key, latest] : latest_.rows()) put_in_store(key, latest);
    latest_.clear();
    Aggregator::flush();
  }

 private:
  // The latest session of a key that was written since the last flush. It also spares records in order a scan.
  struct Latest {
    Window window;
    CacheEntry growing;  // Empty unless the session is here and not in the store.
    Value key;
    HeldUpdates::Moment moment;  // Of the last change of `growing`.
    std::size_t held_bytes = 0;
  };

  [[nodiscard]] bool keeps_headers() const override { return false; }

  bool aggregate(const Record& record, std::string_view key) override {
    // The store may keep sessions for longer, which must not change what is merged.
    const Millis earliest_end = std::max({record.timestamp - gap_, closing_time() - oldest_, least_end_});
    Latest* const latest = latest_.find(key);
    if (latest != nullptr && !latest->growing.empty()) {
      if (record.timestamp >= latest->window.start && earliest_end <= latest->window.end) {
        return grow(*latest, record, key);
      }
      put_in_store(key, *latest);
    }
    const bool is_latest = find_neighbours(key, latest, record.timestamp, earliest_end);
    const Window alone{record.timestamp, record.timestamp};
    Window merged = alone;
    for (const Window& neighbour : neighbours_) {
      merged = {std::min(merged.start, neighbour.start), std::max(merged.end, neighbour.end)};
    }
    if (has_closed(merged)) return false;

    Record in_window = record;
    in_window.window = merged;
    total_.reset();
    aggregation().start(in_window, total_);
    for (const Window& neighbour : neighbours_) {
      const EntrySlot slot = store().slot(key, neighbour);
      aggregation().merge(in_window, total_, slot.value());
      if (merged != alone) stage(slot, neighbour, neighbour.end);
    }
    aggregation().add(in_window, total_);

    if (is_latest) {
      Latest& known = latest != nullptr ? *latest : latest_.add(key);
      known.window = merged;
      const bool is_new = std::ranges::find(neighbours_, merged) == neighbours_.end();
      if (may_defer() && is_new && !total_.empty()) {
        store().make_storable(key, total_);
        hold_staged(record);
        known.key = record.key.owned();
        keep_total(known);
        return true;
      }
    }
    stage(key, merged, merged.end).entry.swap_content(total_);
    return true;
  }

  [[nodiscard]] bool has_closed(const Window& session) const { return session.end < closing_time() - grace() - gap_; }

  bool grow(Latest& latest, const Record& record, std::string_view key) {
    Record in_window = record;
    in_window.window = {latest.window.start, std::max(latest.window.end, record.timestamp)};
    if (has_closed(*in_window.window)) return false;
    if (adder() != nullptr && adder()->add(in_window, key, latest.growing)) {
      latest.moment = held().now();
    } else {
      total_.reset();
      aggregation().start(in_window, total_);
      aggregation().merge(in_window, total_, latest.growing);
      aggregation().add(in_window, total_);
      store().make_storable(key, total_);
      keep_total(latest);
    }
    latest.window = *in_window.window;
    return true;
  }

  void keep_total(Latest& latest) {
    latest.growing.swap_content(total_);
    latest.moment = held().now();
    const std::size_t bytes =
        std::max(latest.growing.heap_bytes(), adder() != nullptr ? adder()->most_heap_bytes() : 0);
    // As much again for the copy that the commit encodes.
    if (bytes > latest.held_bytes) context().hold_bytes(2 * (bytes - latest.held_bytes));
    latest.held_bytes = std::max(latest.held_bytes, bytes);
  }

  void put_in_store(std::string_view key, Latest& latest) {
    if (latest.growing.empty()) return;
    const EntrySlot slot = store().slot(key, latest.window);
    held().replace(slot, latest.key, latest.window, latest.growing, latest.window.end);
    held().note(slot.value(), latest.moment, nullptr);
    latest.growing.reset();
  }

  // Finds the sessions within the gap of `time`, and returns whether the key has none after them.
  bool find_neighbours(std::string_view key, const Latest* latest, Millis time, Millis earliest_end) {
    neighbours_.clear();
    // The store has the last word, since that session may have expired, merged, or failed to be stored.
    if (latest != nullptr && time >= latest->window.start && store().get(key, latest->window) != nullptr) {
      if (earliest_end <= latest->window.end) neighbours_.push_back(latest->window);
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
  Millis oldest_;
  Millis least_end_;
  std::vector<Window> neighbours_;
  CacheEntry total_;
  KeyTable<Latest> latest_;
};

// For sessions whose fields have rows. One record can merge, or let expire, any number of those.
// A longer retention may bring an expired session back from the changelog, but not its rows, so it is not merged.
class SlicedSessions final : public SlicedProcessor {
 public:
  SlicedSessions(Context& context, const Aggregate& aggregate, const Windows& windows)
      : SlicedProcessor(context, *aggregate.values, Origins::kKept),
        expired_at_edit_(store(), context.times(), oldest_merged(aggregate, windows)),
        sessions_(context, aggregate, windows, expired_at_edit_.time()) {}

  void flush() override {
    expired_at_edit_.save();
    sessions_.flush();
  }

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

  EditHorizon expired_at_edit_;
  SessionAggregator sessions_;
};

}  // namespace

std::unique_ptr<Processor> make_session_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows) {
  if (aggregate.values) return std::make_unique<SlicedSessions>(context, aggregate, windows);
  return std::make_unique<SessionAggregator>(context, aggregate, windows);
}

}  // namespace millrace::processors
