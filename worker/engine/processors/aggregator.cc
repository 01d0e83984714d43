#include "worker/engine/processors/aggregator.h"

#include <span>
#include <utility>

#include "worker/engine/processors/collected_fields.h"
#include "worker/engine/processors/refused_rows.h"
#include "worker/engine/processors/support.h"
#include "worker/plan/window_assigner.h"

namespace millrace::processors {

Aggregator::Aggregator(Context& context, const Aggregate& aggregate, WindowKind opens)
    : context_(context),
      times_(context.times()),
      order_time_(context.order_time()),
      store_(context, aggregate.store),
      collected_(CollectedFields::make(context, aggregate, opens, store_)),
      aggregation_(collected_ ? collected_ : aggregate.aggregation),
      sends_old_values_(aggregate.sends_old_values),
      merges_updates_(context.merges_updates()),
      takes_early_records_(context.takes_early_records()),
      needs_true_old_values_(context.feeds_subtraction()),
      has_json_keys_(aggregate.store.key_format->name() == serde::json_format()->name()),
      grace_(aggregate.windows ? aggregate.windows->grace : 0),
      least_time_(times_.waiting == kNoTime ? kNoTime : times_.waiting + grace_) {}

void Aggregator::process(const Record& record) {
  if (dropped_for_null_key(context_, record)) return;
  if ((record.value.is_null() && !takes_tombstones()) || (record.only_deletes && !takes_changes())) {
    context_.count_drop(Drop::kNullValue);
    return;
  }
  const std::string_view key = store_.encode_key(record.key);
  if (!has_json_keys_ || !record.key.is(expr::Kind::kJson) || record.key.json_bytes() == key) return take(record, key);
  // All of a group's results have one key, however its records spelt theirs.
  Record respelt = record;
  respelt.key = Value::json(key);
  take(respelt, key);
}

void Aggregator::take(const Record& record, std::string_view key) {
  const bool in_time = collected_ ? stage_with_rows(record, key) : stage_updates(record, key);
  if (collected_ && collected_->awaits_merge()) return;

  if (store_.timed()) {
    if (!takes_early_records_) times_.observed = stream_time_with(record);
    times_.latest = std::max(times_.latest, record.timestamp);
  }
  for (Update& update : std::span(staged_.data(), staged_count_)) {
    if (merges_updates_) {
      save_and_hold(record, update);
    } else {
      save_and_send(record, key, update);
    }
  }
  if (!in_time) {
    context_.count_late(time_with(record) - record.timestamp);
    context_.forward_late(record);
  }
}

bool Aggregator::stage_updates(const Record& record, std::string_view key) {
  staged_count_ = 0;
  try {
    const bool in_time = aggregate(record, key);
    for (Update& update : std::span(staged_.data(), staged_count_)) store_.make_storable(key, update.entry);
    return in_time;
  } catch (const expr::ValueError&) {
    refuse(record, key);
    throw;
  }
}

bool Aggregator::stage_with_rows(const Record& record, std::string_view key) {
  collected_->begin(record, key, time_with(record));
  bool in_time = false;
  try {
    in_time = stage_updates(record, key);
  } catch (...) {
    collected_->refuse();
    throw;
  }
  if (collected_->awaits_merge()) {
    collected_->undo_to(0);
    return in_time;
  }
  for (Update& update : std::span(staged_.data(), collected_->needs_settling() ? staged_count_ : 0)) {
    if (update.entry.empty()) continue;
    collected_->settle(update.window, update.entry);
    store_.make_storable(key, update.entry);
  }
  collected_->save(record.timestamp);
  return in_time;
}

bool Aggregator::forget(std::string_view key, Millis time) { return !collected_ || collected_->forget(key, time); }

void Aggregator::advance_time(Millis stream_time) {
  if (store_.timed()) times_.observed = std::max(times_.observed, stream_time);
}

Aggregator::Update& Aggregator::stage(std::string_view key, const std::optional<Window>& window, Millis timestamp) {
  if (staged_count_ == staged_.size()) staged_.emplace_back();
  Update& update = staged_[staged_count_++];
  update.slot = store_.slot(key, window);
  update.window = window;
  update.entry.reset();
  update.timestamp = timestamp;
  update.reported_old.reset();
  return update;
}

void Aggregator::stage_addition(const Record& record, std::string_view key) {
  Update& update = stage(key, record.window, record.timestamp);
  if (update.slot->exists()) {
    update.entry = update.slot->value();
    update.timestamp = std::max(record.timestamp, update.slot->timestamp());
  } else {
    aggregation_->start(record, update.entry);
    if (sends_old_values_) update.reported_old = update.entry.value.owned();
  }
  aggregation_->add(record, update.entry);
}

void Aggregator::save(Update& update) {
  if (update.entry.empty()) {
    update.slot->erase(update.timestamp);
    return;
  }
  std::swap(update.slot->value(), update.entry);
  update.slot->save(update.timestamp);
}

void Aggregator::save_and_send(const Record& record, std::string_view key, Update& update) {
  Record change{.key = record.key, .value = update.entry.visible(), .timestamp = update.timestamp};
  change.window = update.window;
  change.origin = record.origin;
  if (keeps_headers()) change.headers = record.headers;
  if (sends_old_values_) {
    const bool as_reported = update.reported_old && !needs_true_old_values_;
    change.old_value = as_reported ? *update.reported_old : update.slot->value().visible();
  }
  const EntryStore::Sending sending(store_, key, update.window);
  save(update);
  context_.forward(change);
}

void Aggregator::save_and_hold(const Record& record, Update& update) {
  const EntrySlot slot = *update.slot;
  std::uint32_t number = slot.value().held_update;
  if (number == 0) {
    held_.push_back(
        {slot, record.key.owned(), sends_old_values_ ? slot.value().visible() : Value(), update.window, slot.exists()});
    number = static_cast<std::uint32_t>(held_.size());
  }
  save(update);
  slot.value().held_update = number;

  HeldUpdate& held = held_[number - 1];
  held.timestamp = update.timestamp;
  held.order_time = order_time_;
  held.last_change = ++changes_;
  const std::span<const HeaderView> headers = keeps_headers() ? record.header_list() : std::span<const HeaderView>();
  if (!headers.empty() && !held.headers) held.headers = std::make_unique<OwnedHeaders>();
  if (held.headers) held.headers->assign(headers);
}

// In the order of their last changes: a window's last update then comes before any update that closes it downstream.
void Aggregator::flush() {
  if (store_.timed()) times_.waiting = std::max(times_.waiting, times_.observed - grace_);
  if (held_.empty()) return;
  constexpr std::size_t kPrefetchAhead = 4;
  std::vector<std::pair<std::uint64_t, HeldUpdate*>> order;
  order.reserve(held_.size());
  for (HeldUpdate& held : held_) order.emplace_back(held.last_change, &held);
  std::sort(order.begin(), order.end());
  for (std::size_t i = 0; i < order.size(); ++i) {
    // Most have left the processor's cache, and an entry can be fetched only once its update has come.
    __builtin_prefetch(order[std::min(i + 2 * kPrefetchAhead, order.size() - 1)].second);
    __builtin_prefetch(&order[std::min(i + kPrefetchAhead, order.size() - 1)].second->slot.value());
    HeldUpdate* const held = order[i].second;
    held->slot.value().held_update = 0;
    if (!held->existed && !held->slot.exists()) continue;
    const OrderTime as_changed(context_, held->order_time);
    context_.forward({std::move(held->key), held->slot.value().visible(), std::move(held->old_value), held->timestamp,
                      held->headers.get(), held->window});
  }
  std::vector<HeldUpdate>().swap(held_);
}

namespace {

// Whether the window that a record came with has closed, by the rule of the aggregation that made it.
bool has_closed(const std::optional<Windows>& windows, const Record& record, Millis stream_time) {
  if (!windows || !record.window) return false;
  const Millis closed_until = stream_time - windows->grace;
  if (windows->kind == WindowKind::kHopping) return record.window->end <= closed_until;
  if (windows->kind == WindowKind::kSliding) return record.window->end < closed_until;
  // A session is removed when a later one takes it in, and that may be a gap after its end.
  return !record.value.is_null() && record.window->end < closed_until - windows->size;
}

// Makes no windows: there is one aggregate for each key, and for each window that its records came with.
class KeyedAggregator final : public Aggregator {
 public:
  KeyedAggregator(Context& context, const Aggregate& aggregate)
      : Aggregator(context, aggregate), windows_(aggregate.windows) {}

 private:
  [[nodiscard]] bool takes_tombstones() const override { return false; }
  bool aggregate(const Record& record, std::string_view key) override {
    if (has_closed(windows_, record, time_with(record))) return false;
    stage_addition(record, key);
    return true;
  }

  std::optional<Windows> windows_;
};

class HoppingAggregator final : public Aggregator {
 public:
  HoppingAggregator(Context& context, const Aggregate& aggregate, const Windows& windows)
      : Aggregator(context, aggregate), windows_(windows) {}

 private:
  bool aggregate(const Record& record, std::string_view key) override {
    const Millis closed_until = time_with(record) - windows_.grace;
    // The first window that holds the record and is still open.
    const Millis ends_after = std::max(record.timestamp, closed_until);
    Millis start = std::max<Millis>(0, ends_after - windows_.size + windows_.advance);
    start -= start % windows_.advance;
    if (start > record.timestamp) return false;
    Record in_window = record;
    for (; start <= record.timestamp; start += windows_.advance) {
      in_window.window = {start, start + windows_.size};
      stage_addition(in_window, key);
    }
    return true;
  }

  Windows windows_;
};

// Windows with an offset, a time zone or a calendar, and those that cumulate.
class PeriodAggregator final : public Aggregator {
 public:
  PeriodAggregator(Context& context, const Aggregate& aggregate, const Windows& windows)
      : Aggregator(context, aggregate), assigner_(windows), grace_(windows.grace) {}

 private:
  bool aggregate(const Record& record, std::string_view key) override {
    const Millis closed_until = time_with(record) - grace_;
    const std::span<const Window> windows = assigner_.windows_at(record.timestamp);
    Record in_window = record;
    for (const Window& window : windows) {
      if (window.end <= closed_until) continue;
      in_window.window = window;
      stage_addition(in_window, key);
    }
    return windows.back().end > closed_until;
  }

  topology::WindowAssigner assigner_;
  Millis grace_;
};

class TableAggregator final : public Aggregator {
 public:
  TableAggregator(Context& context, const Aggregate& aggregate)
      : Aggregator(context, aggregate), windows_(aggregate.windows), refused_(store()) {}

 private:
  [[nodiscard]] bool takes_changes() const override { return true; }
  void refuse(const Record& record, std::string_view key) override { refused_.add(key, record); }

  bool aggregate(const Record& record, std::string_view key) override {
    if (has_closed(windows_, record, time_with(record))) return false;
    Update& update = stage(key, record.window, record.timestamp);
    update.entry = update.slot->value();
    if (update.slot->exists()) update.timestamp = std::max(record.timestamp, update.slot->timestamp());

    const bool was_added = !record.old_value.is_null() && !refused_.take_old_value(key, record);
    const bool withdrawn =
        collected() != nullptr && !update.entry.empty() && collected()->withdraw(record, update.entry);
    const bool subtracted = was_added && !update.entry.empty() && subtract_old(record, update.entry);
    if (record.value.is_null()) {
      if (!withdrawn) return true;
      if (const auto error = store_without_row(key, update.entry)) context().fail(record, *error);
      return true;
    }
    if (!subtracted && !withdrawn) {
      add(record, update.entry);
      return true;
    }
    // The row has left its old value whatever becomes of the new one.
    without_row_ = update.entry;
    const std::size_t staged = staged_rows();
    try {
      add(record, update.entry);
      store().make_storable(key, update.entry);
    } catch (const expr::ValueError& error) {
      undo_rows_to(staged);
      update.entry = without_row_;
      store_without_row(key, update.entry);
      refuse(record, key);
      context().fail(record, error);
    }
    return true;
  }

  // A row must leave also if the entry has no room for a value that takes its place. Returns why that is left out.
  std::optional<expr::ValueError> store_without_row(std::string_view key, CacheEntry& entry) {
    std::optional<expr::ValueError> first_error;
    while (true) {
      try {
        store().make_storable(key, entry);
        return first_error;
      } catch (const expr::ValueError& error) {
        if (collected() == nullptr || !collected()->hide_promoted(entry)) throw;
        if (!first_error) first_error = error;
      }
    }
  }

  [[nodiscard]] std::size_t staged_rows() const { return collected() != nullptr ? collected()->staged() : 0; }
  void undo_rows_to(std::size_t staged) const {
    if (collected() != nullptr) collected()->undo_to(staged);
  }

  void add(const Record& record, CacheEntry& entry) const {
    if (entry.empty()) aggregation().start(record, entry);
    aggregation().add(record, entry);
  }

  // Returns false for an old value that cannot have been added. A store may hold no note of it, if Kafka Streams or an
  // earlier version wrote it.
  bool subtract_old(const Record& record, CacheEntry& entry) {
    const Record old = record.with_value(record.old_value);
    without_row_ = entry;
    const std::size_t staged = staged_rows();
    try {
      aggregation().subtract(old, without_row_);
    } catch (const expr::ValueError&) {
      undo_rows_to(staged);
      if (can_add(old, entry)) throw;
      undo_rows_to(staged);
      return false;
    }
    std::swap(entry, without_row_);
    return true;
  }

  [[nodiscard]] bool can_add(const Record& record, CacheEntry entry) const {
    try {
      add(record, entry);
      return true;
    } catch (const expr::ValueError&) {
      return false;
    }
  }

  std::optional<Windows> windows_;
  RefusedRows refused_;
  CacheEntry without_row_;
};

std::unique_ptr<Processor> make_stream_aggregator(Context& context, const Aggregate& aggregate) {
  if (!aggregate.windows) return std::make_unique<KeyedAggregator>(context, aggregate);
  const Windows& windows = *aggregate.windows;
  if (windows.kind == WindowKind::kSliding) return make_sliding_aggregator(context, aggregate, windows);
  if (windows.kind == WindowKind::kSession) return make_session_aggregator(context, aggregate, windows);
  if (!windows.is_plain()) return std::make_unique<PeriodAggregator>(context, aggregate, windows);
  return std::make_unique<HoppingAggregator>(context, aggregate, windows);
}

}  // namespace

Factory aggregate_stream(Aggregate aggregate) {
  return [aggregate = std::move(aggregate)](Context& context) { return make_stream_aggregator(context, aggregate); };
}

Factory aggregate_windowed_stream(Aggregate aggregate) { return maker_of<KeyedAggregator>(std::move(aggregate)); }

Factory aggregate_table(Aggregate aggregate) { return maker_of<TableAggregator>(std::move(aggregate)); }

}  // namespace millrace::processors
