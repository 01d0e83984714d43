#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/engine/processors/aggregator.h"
#include "worker/engine/processors/collected_fields.h"
#include "worker/engine/processors/key_table.h"

namespace millrace::processors {
namespace {

// There is a window for each distinct set of records that lie within `size` of each other. A record at time t brings
// two: its left window [t - size, t], and its right window [t + 1, t + 1 + size] once a later record falls into that.
// No window starts before 0, so records before `size` share [0, size] as their left window.
//
// A window's timestamp is that of its latest record, which is how a record's predecessor is found.
//
// A record changes every window that holds it. So that it need not also read each from the store, a key with many
// windows has them listed until the next flush.
class SlidingAggregator final : public Aggregator {
 public:
  SlidingAggregator(Context& context, const Aggregate& aggregate, const Windows& windows)
      : Aggregator(context, aggregate, WindowKind::kSliding),
        size_(windows.size),
        keeps_lists_(!aggregate.shares_store),
        lists_(context) {}

  void flush() override {
    lists_.clear();
    Aggregator::flush();
  }

 private:
  // A scan of fewer windows costs less than a list of them.
  static constexpr std::size_t kWindowsWorthListing = 8;

  struct Stored {
    Millis start = 0;
    Millis latest = 0;
    EntrySlot slot;
  };

  // All of a key's windows that start at `from` or later, in order. Some may not exist, or have expired.
  struct List {
    struct Item {
      Millis start = 0;
      EntrySlot slot;
    };
    Millis from = 0;
    std::vector<Item> windows;
  };

  // The record in hand, and what is known of the windows around it.
  struct Arrival {
    Record record;
    std::string_view key;
    Millis time = 0;
    Millis closed_before = 0;
    List* list = nullptr;  // The key's, if it has one.
    bool added = false;
    bool has_right_window = false;
    std::optional<Millis> predecessor;
    std::optional<Stored> holds_successors;  // The latest window that holds `time` and goes on after it.
  };

  [[nodiscard]] bool takes_tombstones() const override { return false; }

  bool aggregate(const Record& record, std::string_view key) override {
    Arrival arrival{.record = record, .key = key, .time = record.timestamp, .closed_before = closing_time() - grace()};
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
    const Millis from = std::max<Millis>(0, arrival.time - (2 * size_));
    arrival.list = lists_.find(arrival.key);
    if (arrival.list != nullptr && find_in_list(arrival, from)) return;
    nearby_.clear();
    EntryScan windows = store().scan_windows(arrival.key, from, arrival.time + 1, state::Direction::kBackward);
    const EntryItem* window = windows.next();
    while (window != nullptr && take_nearby(arrival, window->time, slot_at(arrival, window->time))) {
      window = windows.next();
    }
    if (keeps_lists_ && nearby_.size() >= kWindowsWorthListing) {
      make_list(arrival, window != nullptr ? nearby_.back().start : from);
    }
  }

  // Returns false if the list does not go back far enough.
  bool find_in_list(Arrival& arrival, Millis from) {
    nearby_.clear();
    from = std::max(from, store().expired_before());
    const std::vector<List::Item>& windows = arrival.list->windows;
    auto window = std::ranges::upper_bound(windows, arrival.time + 1, {}, &List::Item::start);
    while (window != windows.begin()) {
      --window;
      if (window->start < from) return true;
      if (window->slot.exists() && !take_nearby(arrival, window->start, window->slot)) return true;
    }
    return arrival.list->from <= from;
  }

  // Returns whether an earlier window may matter too.
  bool take_nearby(Arrival& arrival, Millis start, const EntrySlot& slot) {
    if (start == arrival.time + 1) {
      arrival.has_right_window = true;
      return true;
    }
    nearby_.push_back({start, slot.timestamp(), slot});
    if (start + size_ < arrival.time) return false;
    if (nearby_.size() > static_cast<std::size_t>(topology::kMaxWindowsPerRecord)) {
      throw expr::ValueError(fmt::format(
          "the record falls into more than {} sliding windows of its key; use a shorter or a hopping window",
          topology::kMaxWindowsPerRecord));
    }
    return true;
  }

  // Of `nearby_`, which has all from `from` on, and the later windows. It gives up where those are the greater work.
  void make_list(Arrival& arrival, Millis from) {
    List list{.from = from};
    for (auto window = nearby_.rbegin(); window != nearby_.rend(); ++window) {
      list.windows.push_back({window->start, window->slot});
    }
    EntryScan later = store().scan_windows(arrival.key, arrival.time + 1, state::kLatest);
    while (const EntryItem* window = later.next()) {
      if (list.windows.size() == 2 * nearby_.size()) return;
      list.windows.push_back({window->time, slot_at(arrival, window->time)});
    }
    if (arrival.list == nullptr) arrival.list = &lists_.add(arrival.key);
    context().hold_bytes(list.windows.capacity() * sizeof(List::Item));
    *arrival.list = std::move(list);
  }

  void place(Arrival& arrival) {
    bool has_left_window = false;
    const Stored* window_before = nullptr;
    for (const Stored& window : nearby_) {
      const Millis end = window.start + size_;
      if (end < arrival.time) {
        window_before = &window;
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
      add_to_window(arrival, arrival.time - size_, shares_records ? window_before : nullptr, arrival.time);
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
      add_to_window(arrival, 0, nullptr, arrival.time);
    }
  }

  void open_predecessors_right_window(Arrival& arrival) {
    if (!arrival.predecessor) return;
    const Millis start = *arrival.predecessor + 1;
    const auto starts_there = [start](const Stored& window) { return window.start == start; };
    if (start + size_ < arrival.time || std::any_of(nearby_.begin(), nearby_.end(), starts_there)) return;
    add_to_window(arrival, start, nullptr, arrival.time);
  }

  void open_right_window(const Arrival& arrival) {
    const std::optional<Stored>& source = arrival.holds_successors;
    if (arrival.has_right_window || !source || source->latest <= arrival.time) return;
    Update& update = stage_new(arrival, arrival.time + 1, source->latest);
    copy_window(*source, update);
    update.reported_old = Value();
  }

  void add_to_stored(Arrival& arrival, const Stored& window) {
    add_to_window(arrival, window.start, &window, std::max(arrival.time, window.latest));
  }

  // The window at `start` becomes `source`, or an empty one, with the record added.
  void add_to_window(Arrival& arrival, Millis start, const Stored* source, Millis timestamp) {
    if (start + size_ < arrival.closed_before) return;
    arrival.added = true;
    arrival.record.window = window_at(start);
    const bool is_stored = source != nullptr && source->start == start;
    Update& update =
        is_stored ? stage(source->slot, window_at(start), timestamp) : stage_new(arrival, start, timestamp);
    if (is_stored) {
      update.entry = source->slot.value();
    } else if (source != nullptr) {
      copy_window(*source, update);
      if (sends_old_values()) update.reported_old = update.entry.visible();
    } else {
      aggregation().start(arrival.record, update.entry);
      if (sends_old_values()) update.reported_old = update.entry.value.owned();
    }
    aggregation().add(arrival.record, update.entry);
  }

  // The list has the window from now on, and its slot shows whether it was stored.
  Update& stage_new(const Arrival& arrival, Millis start, Millis timestamp) {
    const EntrySlot slot = slot_at(arrival, start);
    if (arrival.list != nullptr && start >= arrival.list->from) {
      std::vector<List::Item>& windows = arrival.list->windows;
      const auto place = std::ranges::lower_bound(windows, start, {}, &List::Item::start);
      if (place == windows.end() || place->start != start) {
        context().hold_bytes(2 * sizeof(List::Item));
        windows.insert(place, {start, slot});
      }
    }
    return stage(slot, window_at(start), timestamp);
  }

  void copy_window(const Stored& source, Update& update) {
    update.entry = source.slot.value();
    if (collected() != nullptr && !update.entry.empty())
      collected()->copy_rows(window_at(source.start), *update.window, update.entry);
  }

  [[nodiscard]] EntrySlot slot_at(const Arrival& arrival, Millis start) {
    return store().slot(arrival.key, window_at(start));
  }
  [[nodiscard]] Window window_at(Millis start) const { return {start, start + size_}; }

  Millis size_;
  bool keeps_lists_;
  KeyTable<List> lists_;
  std::vector<Stored> nearby_;
};

}  // namespace

std::unique_ptr<Processor> make_sliding_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows) {
  return std::make_unique<SlidingAggregator>(context, aggregate, windows);
}

}  // namespace millrace::processors
