#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "worker/engine/processors/aggregator.h"
#include "worker/engine/processors/collected_fields.h"

namespace millrace::processors {
namespace {

// There is a window for each distinct set of records that lie within `size` of each other. A record at time t brings
// two: its left window [t - size, t], and its right window [t + 1, t + 1 + size] once a later record falls into that.
// No window starts before 0, so records before `size` share [0, size] as their left window.
//
// A window's timestamp is that of its latest record, which is how a record's predecessor is found.
class SlidingAggregator final : public Aggregator {
 public:
  SlidingAggregator(Context& context, const Aggregate& aggregate, const Windows& windows)
      : Aggregator(context, aggregate, WindowKind::kSliding), size_(windows.size), grace_(windows.grace) {}

 private:
  struct Stored {
    Millis start = 0;
    Millis latest = 0;
  };

  // The record in hand, and what is known of the windows around it.
  struct Arrival {
    Record record;
    std::string_view key;
    Millis time = 0;
    Millis closed_before = 0;
    bool added = false;
    bool has_right_window = false;
    std::optional<Millis> predecessor;
    std::optional<Stored> holds_successors;  // The latest window that holds `time` and goes on after it.
  };

  [[nodiscard]] bool takes_tombstones() const override { return false; }

  bool aggregate(const Record& record, std::string_view key) override {
    Arrival arrival{
        .record = record, .key = key, .time = record.timestamp, .closed_before = time_with(record) - grace_};
    if (arrival.time + size_ < arrival.closed_before) return false;
    find_windows(arrival);
    if (arrival.time < size_) {
      place_early(arrival);
    } else {
      place(arrival);
    }
    return arrival.added;
  }

  // From the latest back to the first that ends before the record.
  void find_windows(Arrival& arrival) {
    nearby_.clear();
    const Millis from = std::max<Millis>(0, arrival.time - (2 * size_));
    EntryScan windows = store().scan_windows(arrival.key, from, arrival.time + 1, state::Direction::kBackward);
    while (const EntryItem* window = windows.next()) {
      if (window->time == arrival.time + 1) {
        arrival.has_right_window = true;
        continue;
      }
      nearby_.push_back({window->time, window->timestamp});
      if (window->time + size_ < arrival.time) return;
      if (nearby_.size() > static_cast<std::size_t>(topology::kMaxWindowsPerRecord)) {
        throw expr::ValueError(fmt::format(
            "the record falls into more than {} sliding windows of its key; use a shorter or a hopping window",
            topology::kMaxWindowsPerRecord));
      }
    }
  }

  void place(Arrival& arrival) {
    bool has_left_window = false;
    std::optional<Millis> window_before;
    for (const Stored& window : nearby_) {
      const Millis end = window.start + size_;
      if (end < arrival.time) {
        window_before = window.start;
        arrival.predecessor = window.latest;
        break;
      }
      add_to_stored(arrival, window);
      if (end > arrival.time) {
        if (!arrival.holds_successors) arrival.holds_successors = window;
      } else if (window.latest < arrival.time) {
        has_left_window = true;
        arrival.predecessor = window.latest;
      } else {
        return;  // An earlier record with this very time has made all the windows.
      }
    }
    open_predecessors_right_window(arrival);
    if (!has_left_window) {
      const bool shares_records = arrival.predecessor && *arrival.predecessor >= arrival.time - size_;
      add_to_window(arrival, arrival.time - size_, shares_records ? window_before : std::nullopt, arrival.time);
    }
    open_right_window(arrival);
  }

  void place_early(Arrival& arrival) {
    std::optional<Stored> first;
    for (auto window = nearby_.rbegin(); window != nearby_.rend(); ++window) {
      if (window->start == 0) {
        first = *window;
        if (window->latest < arrival.time) arrival.predecessor = window->latest;
      } else {
        arrival.holds_successors = *window;
        add_to_stored(arrival, *window);
      }
    }
    if (!arrival.holds_successors) arrival.holds_successors = first;
    open_right_window(arrival);
    open_predecessors_right_window(arrival);
    if (first) {
      add_to_stored(arrival, *first);
    } else {
      add_to_window(arrival, 0, std::nullopt, arrival.time);
    }
  }

  void open_predecessors_right_window(Arrival& arrival) {
    if (!arrival.predecessor) return;
    const Millis start = *arrival.predecessor + 1;
    const auto starts_there = [start](const Stored& window) { return window.start == start; };
    if (start + size_ < arrival.time || std::any_of(nearby_.begin(), nearby_.end(), starts_there)) return;
    add_to_window(arrival, start, std::nullopt, arrival.time);
  }

  void open_right_window(const Arrival& arrival) {
    const std::optional<Stored>& source = arrival.holds_successors;
    if (arrival.has_right_window || !source || source->latest <= arrival.time) return;
    Update& update = stage(arrival.key, window_at(arrival.time + 1), source->latest);
    copy_window(arrival, source->start, update);
    update.reported_old = Value();
  }

  void add_to_stored(Arrival& arrival, const Stored& window) {
    add_to_window(arrival, window.start, window.start, std::max(arrival.time, window.latest));
  }

  // The window at `start` becomes the one at `source`, or an empty one, with the record added.
  void add_to_window(Arrival& arrival, Millis start, std::optional<Millis> source, Millis timestamp) {
    if (start + size_ < arrival.closed_before) return;
    arrival.added = true;
    arrival.record.window = window_at(start);
    Update& update = stage(arrival.key, arrival.record.window, timestamp);
    if (source == start) {
      update.entry = update.slot->value();
    } else {
      if (source) {
        copy_window(arrival, *source, update);
      } else {
        aggregation().start(arrival.record, update.entry);
      }
      if (sends_old_values()) update.reported_old = source ? update.entry.visible() : update.entry.value.owned();
    }
    aggregation().add(arrival.record, update.entry);
  }

  void copy_window(const Arrival& arrival, Millis source, Update& update) {
    update.entry = store().slot(arrival.key, window_at(source)).value();
    if (collected() != nullptr && !update.entry.empty())
      collected()->copy_rows(window_at(source), *update.window, update.entry);
  }

  [[nodiscard]] Window window_at(Millis start) const { return {start, start + size_}; }

  Millis size_;
  Millis grace_;
  std::vector<Stored> nearby_;
};

}  // namespace

std::unique_ptr<Processor> make_sliding_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows) {
  return std::make_unique<SlidingAggregator>(context, aggregate, windows);
}

}  // namespace millrace::processors
