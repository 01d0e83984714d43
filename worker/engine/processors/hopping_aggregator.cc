// Windows whose bounds do not depend on the records.
//
// The time between two neighbouring bounds is a pane, and all its records go to the same windows. So while a key's
// records stay in one pane they are added up once, and that sum is added to each window when the key leaves the pane or
// the task flushes. Only one pane of a key is pending at a time, so a window still meets its records in their order.
// Panes are never stored.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "worker/engine/processors/aggregator.h"
#include "worker/engine/processors/key_table.h"
#include "worker/plan/window_assigner.h"

namespace millrace::processors {
namespace {

class TumblingAggregator final : public Aggregator {
 public:
  TumblingAggregator(Context& context, const Aggregate& aggregate, const Windows& windows)
      : Aggregator(context, aggregate), size_(windows.size) {}

 private:
  bool aggregate(const Record& record, std::string_view key) override {
    if (record.timestamp < 0) return false;
    if (record.timestamp < last_.start || record.timestamp >= last_.end) {
      last_.start = record.timestamp - (record.timestamp % size_);
      last_.end = last_.start + size_;
    }
    if (last_.end <= closing_time() - grace()) return false;
    Record in_window = record;
    in_window.window = last_;
    add_to_only(in_window, key);
    return true;
  }

  Millis size_;
  Window last_;  // Most records fall into the window of the one before, which spares them a division.
};

class PaneAggregator : public Aggregator {
 public:
  PaneAggregator(Context& context, const Aggregate& aggregate)
      : Aggregator(context, aggregate),
        shares_panes_(may_defer() && adder() != nullptr && !adder()->reads_window()),
        panes_(context) {}

  void flush() final {
    for (auto& row : panes_.rows()) apply(row.value);
    panes_.clear();
    Aggregator::flush();
  }

 protected:
  struct Placement {
    std::span<const Window> windows;  // By their ends.
    Window pane;                      // Times that are in these windows and in no others. It may be empty.
  };
  // The windows that hold `time` and end after `closed_until`. Valid until the next call.
  virtual Placement place(Millis time, Millis closed_until) = 0;

 private:
  struct Pane {
    enum class Stage : std::uint8_t {
      kUnused,
      kOpened,   // One record has gone to its windows, or has failed.
      kPending,  // `sum` has records that its windows lack.
    };
    Stage stage = Stage::kUnused;
    Window times;
    Millis first_end = 0;  // Of its windows.
    std::vector<EntrySlot> windows;
    CacheEntry sum;
    // Of the records in `sum`: the latest timestamp, and what the last to come leaves with a window's update.
    Millis timestamp = 0;
    HeldUpdates::Moment moment;
    LastHeaders headers;
  };

  bool aggregate(const Record& record, std::string_view key) final {
    const Millis closed_until = closing_time() - grace();
    Pane* pane = shares_panes_ ? panes_.find(key) : nullptr;
    if (pane != nullptr) {
      const bool fits = record.timestamp >= pane->times.start && record.timestamp < pane->times.end;
      if (fits && pane->first_end > closed_until && add_to_pane(record, key, *pane)) return true;
      apply(*pane);
    }
    const Placement placement = place(record.timestamp, closed_until);
    if (placement.windows.empty()) return false;
    Record in_window = record;
    if (placement.windows.size() == 1) {
      in_window.window = placement.windows.front();
      add_to_only(in_window, key);
      return true;
    }
    const bool has_pane = shares_panes_ && placement.pane.start < placement.pane.end;
    pane = has_pane ? &open(pane != nullptr ? *pane : add_pane(key), placement) : nullptr;
    for (const Window& window : placement.windows) {
      const EntrySlot slot = store().slot(key, window);
      if (pane != nullptr) pane->windows.push_back(slot);
      in_window.window = window;
      stage_addition(in_window, slot);
    }
    if (pane != nullptr) pane->stage = Pane::Stage::kOpened;
    return true;
  }

  Pane& add_pane(std::string_view key) {
    context().hold_bytes(adder()->most_heap_bytes());
    return panes_.add(key);
  }

  Pane& open(Pane& pane, const Placement& placement) {
    pane.times = placement.pane;
    pane.first_end = placement.windows.front().end;
    pane.windows.clear();
    if (placement.windows.size() > pane.windows.capacity()) {
      context().hold_bytes((placement.windows.size() - pane.windows.capacity()) * sizeof(EntrySlot));
      pane.windows.reserve(placement.windows.size());
    }
    return pane;
  }

  // Returns false, with nothing changed, unless it is certain that all of the pane's windows will take the record.
  bool add_to_pane(const Record& record, std::string_view key, Pane& pane) {
    if (pane.stage != Pane::Stage::kPending) {
      const auto is_ready = [&](const EntrySlot& slot) {
        return slot.value().held_update != 0 && adder()->takes(key, slot.value());
      };
      if (pane.stage == Pane::Stage::kUnused || !std::ranges::all_of(pane.windows, is_ready)) return false;
      pane.sum.reset();
      aggregation().start(record, pane.sum);
      pane.timestamp = record.timestamp;
    }
    if (!adder()->add(record, key, pane.sum)) return false;
    pane.stage = Pane::Stage::kPending;
    pane.timestamp = std::max(pane.timestamp, record.timestamp);
    pane.moment = held().now(pane.windows.size());
    pane.headers.assign(context(), record.headers);
    return true;
  }

  void apply(Pane& pane) {
    if (pane.stage == Pane::Stage::kPending) {
      for (const EntrySlot& slot : pane.windows) {
        adder()->merge(slot.value(), pane.sum);
        slot.save(std::max(slot.timestamp(), pane.timestamp));
        held().note(slot.value(), pane.moment, pane.headers);
        ++pane.moment.number;
      }
    }
    pane.stage = Pane::Stage::kUnused;
  }

  bool shares_panes_;
  KeyTable<Pane> panes_;
};

class HoppingAggregator final : public PaneAggregator {
 public:
  HoppingAggregator(Context& context, const Aggregate& aggregate, const Windows& windows)
      : PaneAggregator(context, aggregate), size_(windows.size), advance_(windows.advance) {}

 private:
  Placement place(Millis time, Millis closed_until) override {
    // The first window that holds the record and is still open.
    Millis start = std::max<Millis>(0, std::max(time, closed_until) - size_ + advance_);
    start -= start % advance_;
    found_.clear();
    for (; start <= time; start += advance_) found_.push_back({start, start + size_});
    if (found_.empty()) return {};
    // An earlier time is also in the window before the first, and a later one in the window after the last.
    return {found_,
            {std::max(found_.back().start, found_.front().end - advance_), std::min(start, found_.front().end)}};
  }

  Millis size_;
  Millis advance_;
  std::vector<Window> found_;
};

// Windows with an offset, a time zone or a calendar, and those that cumulate.
class PeriodAggregator final : public PaneAggregator {
 public:
  PeriodAggregator(Context& context, const Aggregate& aggregate, const Windows& windows)
      : PaneAggregator(context, aggregate), assigner_(windows) {}

 private:
  Placement place(Millis time, Millis closed_until) override {
    const std::span<const Window> windows = assigner_.windows_at(time);
    const auto first_open = std::ranges::upper_bound(windows, closed_until, {}, &Window::end);
    return {{first_open, windows.end()}, first_open == windows.begin() ? assigner_.pane() : Window()};
  }

  topology::WindowAssigner assigner_;
};

}  // namespace

std::unique_ptr<Processor> make_hopping_aggregator(Context& context, const Aggregate& aggregate,
                                                   const Windows& windows) {
  if (!windows.is_plain()) return std::make_unique<PeriodAggregator>(context, aggregate, windows);
  if (windows.advance == windows.size) return std::make_unique<TumblingAggregator>(context, aggregate, windows);
  return std::make_unique<HoppingAggregator>(context, aggregate, windows);
}

}  // namespace millrace::processors
