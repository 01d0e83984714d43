#include "worker/engine/processors/aggregator.h"

#include <algorithm>
#include <utility>

#include "worker/engine/processors/collected_fields.h"
#include "worker/engine/processors/refused_rows.h"
#include "worker/engine/processors/support.h"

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
      may_defer_(merges_updates_ && !collected_ && !aggregate.shares_store),
      is_timed_(store_.timed()),
      takes_early_records_(context.takes_early_records()),
      needs_true_old_values_(context.feeds_subtraction()),
      has_json_keys_(aggregate.store.key_format->name() == serde::json_format()->name()),
      adder_(merges_updates_ ? aggregation_->in_place_adder(store_) : nullptr),
      grace_(aggregate.windows ? aggregate.windows->grace : 0),
      least_time_(times_.waiting == kNoTime ? kNoTime : times_.waiting + grace_),
      held_(context, sends_old_values_) {}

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
  // An early record is judged by how far its own upstream task had got.
  const Millis stream_time = std::max({times_.observed, record.timestamp, std::min(times_.latest, order_time_)});
  closing_time_ = std::max(stream_time, least_time_);
  const std::optional<bool> in_time = collected_ ? stage_with_rows(record, key) : stage_updates(record, key);
  if (!in_time) return;

  if (is_timed_) {
    if (!takes_early_records_) times_.observed = stream_time;
    times_.latest = std::max(times_.latest, record.timestamp);
  }
  if (!merges_updates_) {
    for (Update& update : staged()) save_and_send(record, key, update);
  } else if (staged_count_ > 0) {
    hold_staged(record);
  }
  if (!*in_time) {
    context_.count_late(closing_time_ - record.timestamp);
    context_.forward_late(record);
  }
}

bool Aggregator::stage_updates(const Record& record, std::string_view key) {
  staged_count_ = 0;
  try {
    const bool in_time = aggregate(record, key);
    for (Update& update : staged()) store_.make_storable(key, update.entry);
    return in_time;
  } catch (const expr::ValueError&) {
    refuse(record, key);
    throw;
  }
}

std::optional<bool> Aggregator::stage_with_rows(const Record& record, std::string_view key) {
  collected_->begin(record, key, closing_time());
  bool in_time = false;
  try {
    in_time = stage_updates(record, key);
  } catch (...) {
    collected_->refuse();
    throw;
  }
  if (collected_->awaits_merge()) {
    collected_->undo_to(0);
    return std::nullopt;
  }
  for (Update& update : staged().first(collected_->needs_settling() ? staged_count_ : 0)) {
    if (update.entry.empty()) continue;
    collected_->settle(update.window, update.entry);
    store_.make_storable(key, update.entry);
  }
  collected_->save(record.timestamp);
  return in_time;
}

bool Aggregator::forget(std::string_view key, Millis time) { return !collected_ || collected_->forget(key, time); }

void Aggregator::advance_time(Millis stream_time) {
  if (is_timed_) times_.observed = std::max(times_.observed, stream_time);
}

Aggregator::Update& Aggregator::stage(const EntrySlot& slot, const std::optional<Window>& window, Millis timestamp) {
  if (staged_count_ == staged_.size()) staged_.emplace_back();
  Update& update = staged_[staged_count_++];
  update.slot = slot;
  update.window = window;
  update.entry.reset();
  update.timestamp = timestamp;
  update.reported_old.reset();
  return update;
}

void Aggregator::stage_addition(const Record& record, const EntrySlot& slot) {
  Update& update = stage(slot, record.window, record.timestamp);
  if (slot.exists()) {
    update.entry = slot.value();
    update.timestamp = std::max(record.timestamp, slot.timestamp());
  } else {
    aggregation_->start(record, update.entry);
    if (sends_old_values_) update.reported_old = update.entry.value.owned();
  }
  aggregation_->add(record, update.entry);
}

void Aggregator::add_to_only(const Record& record, std::string_view key) {
  const EntrySlot slot = store_.slot(key, record.window);
  if (!adder_ || !slot.exists()) return stage_addition(record, slot);
  CacheEntry& entry = slot.value();
  Value old_value = held_.old_value_of(entry);
  if (!adder_->add(record, key, entry)) return stage_addition(record, slot);
  if (entry.held_update == 0) held_.open(slot, record.key, record.window, std::move(old_value));
  slot.save(std::max(record.timestamp, slot.timestamp()));
  held_.note(entry, held_.now(), record.headers);
}

void Aggregator::hold_staged(const Record& record) {
  const CacheEntry* first = nullptr;
  for (Update& update : staged()) {
    held_.replace(*update.slot, record.key, update.window, update.entry, update.timestamp);
    if (first == nullptr) {
      first = &update.slot->value();
      held_.note(*first, held_.now(), keeps_headers() ? record.headers : nullptr);
    } else {
      held_.note(update.slot->value(), held_.now(), held_.headers_of(*first));
    }
  }
  staged_count_ = 0;
}

void Aggregator::save_and_send(const Record& record, std::string_view key, Update& update) {
  Record change;
  change.key = record.key;
  change.value = update.entry.visible();
  change.timestamp = update.timestamp;
  change.window = update.window;
  change.origin = record.origin;
  if (keeps_headers()) change.headers = record.headers;
  if (sends_old_values_) {
    const bool as_reported = update.reported_old && !needs_true_old_values_;
    change.old_value = as_reported ? *update.reported_old : update.slot->value().visible();
  }
  const EntryStore::Sending sending(store_, key, update.window);
  save_entry(*update.slot, update.entry, update.timestamp);
  context_.forward(change);
}

void Aggregator::flush() {
  if (is_timed_) times_.waiting = std::max(times_.waiting, times_.observed - grace_);
  held_.send_all();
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
    if (has_closed(windows_, record, closing_time())) return false;
    add_to_only(record, key);
    return true;
  }

  std::optional<Windows> windows_;
};

class TableAggregator final : public Aggregator {
 public:
  TableAggregator(Context& context, const Aggregate& aggregate)
      : Aggregator(context, aggregate), windows_(aggregate.windows), refused_(store()) {}

 private:
  [[nodiscard]] bool takes_changes() const override { return true; }
  void refuse(const Record& record, std::string_view key) override { refused_.add(key, record); }

  bool aggregate(const Record& record, std::string_view key) override {
    if (has_closed(windows_, record, closing_time())) return false;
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
  return make_hopping_aggregator(context, aggregate, windows);
}

}  // namespace

Factory aggregate_stream(Aggregate aggregate) {
  return [aggregate = std::move(aggregate)](Context& context) { return make_stream_aggregator(context, aggregate); };
}

Factory aggregate_windowed_stream(Aggregate aggregate) { return maker_of<KeyedAggregator>(std::move(aggregate)); }

Factory aggregate_table(Aggregate aggregate) { return maker_of<TableAggregator>(std::move(aggregate)); }

}  // namespace millrace::processors
