#include "worker/engine/processors/history.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "worker/engine/processors/history_layout.h"
#include "worker/engine/processors/support.h"

namespace millrace::processors {
namespace {

// More than a version adds to the key and the value of its row.
constexpr std::size_t kVersionOverhead = 32;

Millis start_of(EntryStore& versions, Millis length) {
  const EntryItem* clock = versions.get(kHistoryClockKey);
  return clock == nullptr ? kNoTime : history_start(clock->value.value, clock->timestamp, length);
}

// As after the history has been made shorter.
bool has_unsaved_start(EntryStore& versions, Millis length) {
  const EntryItem* clock = versions.get(kHistoryClockKey);
  return clock != nullptr && clock->timestamp - length > saved_history_start(clock->value.value);
}

void save_clock(EntryStore& versions, Millis time, Millis length) {
  versions.put(kHistoryClockKey, {}, pack_history_start(std::max(start_of(versions, length), time - length)), time);
}

}  // namespace

RowHistory::RowHistory(Context& context, const StoreSpec& rows, const History& history)
    : context_(context),
      history_(history.length),
      row_format_(rows.value_format),
      rows_(context, rows),
      versions_(context, history.versions),
      removals_(versions_, kVersionQueue) {
  if (has_unsaved_start(versions_, history_) || removals_.first_time() <= start_of(versions_, history_)) {
    context.request_resume();
  }
}

Millis RowHistory::clock() {
  const EntryItem* clock = versions_.get(kHistoryClockKey);
  return clock == nullptr ? kNoTime : clock->timestamp;
}

bool RowHistory::place(std::string_view key, Record& change) {
  const Millis latest = latest_time(key);
  // Such a delete has no event time, so it counts as of now.
  const Millis time =
      change.only_deletes ? std::max<Millis>({0, latest, std::min(change.timestamp, clock())}) : change.timestamp;
  if (!change.only_deletes && drops(time)) return false;
  change.superseded = time < latest;
  if (change.superseded) {
    keep(key, time, change.value);
    remove_at(time_after(key, time, latest), key, time);
  } else {
    keep_replaced(key, time);
    if (change.value.is_null()) keep_deletion(key, time);
  }
  advance(time);
  return true;
}

Millis RowHistory::latest_time(std::string_view key) {
  if (const EntryItem* row = rows_.get(key)) return row->timestamp;
  const std::string prefix = versions_prefix(key);
  EntryScan versions = versions_.scan(prefix, prefix);
  const EntryItem* deletion = versions.next();
  return deletion == nullptr ? kNoTime : deletion->timestamp;
}

bool RowHistory::drops(Millis time) {
  if (time >= start_of(versions_, history_)) return false;
  context_.count_late(clock() - time);
  return true;
}

void RowHistory::keep_around(std::string_view key, Millis time, const std::function<void()>& update) {
  const EntrySlot row = rows_.slot(key);
  const Millis before = row.exists() ? row.timestamp() : kNoTime;
  // Now, since the steps that the update sets off may look for it.
  const bool may_replace = row.exists() && before < time;
  if (may_replace) keep(key, before, row.value().stored());
  const auto settle = [&] {
    const Millis after = row.exists() ? row.timestamp() : kNoTime;
    if (after == before) {
      if (may_replace) versions_.put(version_key(key, before), {}, {}, before);
      return;
    }
    if (may_replace) remove_at(time, key, before);
    if (!row.exists()) keep_deletion(key, time);
    advance(time);
  };
  try {
    update();
  } catch (const expr::ValueError&) {
    settle();
    throw;
  }
  settle();
}

void RowHistory::forget(std::string_view key, Millis time) {
  keep_replaced(key, time);
  keep_deletion(key, time);
}

// That of the next version. `latest` is later than `time`.
Millis RowHistory::time_after(std::string_view key, Millis time, Millis latest) {
  EntryScan later = versions_.scan_back(version_key(key, latest), version_key(key, time));
  const EntryItem* next = later.next();
  return next == nullptr ? latest : next->timestamp;
}

void RowHistory::keep(std::string_view key, Millis time, const Value& stored) {
  std::string scratch;
  const NullableBytes row = stored.is_null() ? NullableBytes() : serde::encode(*row_format_, stored, scratch);
  Value version = pack_version(row);
  // Whatever fits the table's own changelog fits one with the same limit.
  if (key.size() + row.value_or("").size() + kVersionOverhead > versions_.max_entry_bytes()) {
    version = versions_.storable(key, version);
  }
  versions_.put(version_key(key, time), {}, std::move(version), time);
}

// Keeps the row, which a change at `time` is about to replace.
void RowHistory::keep_replaced(std::string_view key, Millis time) {
  const EntryItem* row = rows_.get(key);
  if (row == nullptr || row->timestamp >= time) return;
  keep(key, row->timestamp, row->value.stored());
  remove_at(time, key, row->timestamp);
}

// It is needed only while a version before it may be asked for, or may still come.
void RowHistory::keep_deletion(std::string_view key, Millis time) {
  keep(key, time, {});
  remove_at(time, key, time);
}

// A row's versions that go at one time go oldest first, so none comes to show in place of a later one.
void RowHistory::remove_at(Millis end, std::string_view key, Millis time) {
  std::string name(key);
  append_big_endian(name, time);
  removals_.mark(end, name);
}

void RowHistory::advance(Millis time) {
  if (time > clock()) save_clock(versions_, time, history_);
  resume();
}

void RowHistory::resume() {
  if (has_unsaved_start(versions_, history_)) save_clock(versions_, clock(), history_);
  const Millis start = start_of(versions_, history_);
  for (std::size_t turns = std::max<std::size_t>(1, context_.slice_size()); removals_.first_time() <= start; --turns) {
    if (turns == 0) return context_.request_resume();
    const TimeQueue::Item removal = removals_.pop();
    const std::string_view name = removal.name;
    const std::size_t key_size = name.size() - sizeof(Millis);
    const auto time = read_big_endian<Millis>(name.substr(key_size));
    const std::string key = version_key(name.substr(0, key_size), time);
    if (time == removal.time) {
      // A row with the same time may have taken the deletion's place.
      const EntryItem* version = versions_.get(key);
      if (version == nullptr || row_of_version(version->value.value)) continue;
    }
    versions_.put(key, {}, {}, removal.time);
  }
}

namespace {

class VersionedAggregation final : public Processor {
 public:
  VersionedAggregation(Context& context, const Factory& aggregation, const StoreSpec& rows, const History& history,
                       bool of_table)
      : aggregation_(aggregation(context)),
        key_format_(rows.key_format),
        history_(context, rows, history),
        of_table_(of_table) {}

  void process(const Record& record) override {
    take(record, [this](const Record& taken) { aggregation_->process(taken); });
  }
  void process_on(Port port, const Record& record) override {
    take(record, [this, port](const Record& taken) { aggregation_->process_on(port, taken); });
  }
  void flush() override {
    aggregation_->flush();
    history_.flush();
  }
  void advance_time(Millis stream_time) override { aggregation_->advance_time(stream_time); }
  void resume() override {
    aggregation_->resume();
    history_.resume();
  }
  bool forget(std::string_view key, Millis time) override {
    if (!aggregation_->forget(key, time)) return false;
    history_.forget(key, time);
    return true;
  }

 private:
  template <typename Pass>
  void take(const Record& record, const Pass& pass) {
    if (record.key.is_null() || (record.value.is_null() && !of_table_)) return pass(record);
    std::string scratch;
    const std::string_view key = key_bytes(*key_format_, record.key, scratch);
    const Millis latest = history_.latest_time(key);
    const Millis time = std::max(record.timestamp, latest);
    if (!of_table_ && history_.drops(time)) return;
    // An aggregate has the latest time of its records. One that starts again must also come after its deletion.
    Record taken = record;
    if (time > record.timestamp && !history_.has_row(key)) taken.timestamp = time;
    history_.keep_around(key, time, [&] { pass(taken); });
  }

  std::unique_ptr<Processor> aggregation_;
  serde::FormatPtr key_format_;
  RowHistory history_;
  bool of_table_;
};

class AsOfReader final : public TableReader {
 public:
  AsOfReader(Context& context, const StoreSpec& rows, const History& history)
      : history_(history.length),
        row_format_(rows.value_format),
        rows_(context, rows),
        versions_(context, history.versions) {}

  Row get(const Record& probe) override {
    const std::string_view key = rows_.encode_key(probe.key);
    if (Row row = rows_.row(key, std::nullopt); !row.value.is_null() && row.timestamp <= probe.timestamp) return row;
    if (probe.timestamp < std::max<Millis>(0, start_of(versions_, history_))) return {};
    EntryScan versions = versions_.scan(versions_prefix(key), version_key(key, probe.timestamp));
    const EntryItem* version = versions.next();
    const std::optional<std::string_view> row =
        version == nullptr ? std::nullopt : row_of_version(version->value.value);
    return row ? Row{visible_row(row_format_->decode(*row)).owned(), version->timestamp} : Row{};
  }

 private:
  Millis history_;
  serde::FormatPtr row_format_;
  EntryStore rows_;
  EntryStore versions_;
};

}  // namespace

Factory keeping_versions(Factory aggregation, StoreSpec rows, History history, bool of_table) {
  return maker_of<VersionedAggregation>(std::move(aggregation), std::move(rows), std::move(history), of_table);
}

TableView as_of_view(StoreSpec rows, History history) {
  return maker_of<AsOfReader>(std::move(rows), std::move(history));
}

}  // namespace millrace::processors
