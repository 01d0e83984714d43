#include "worker/engine/processors/tables.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "worker/engine/processors/entry_store.h"
#include "worker/engine/processors/history.h"
#include "worker/engine/processors/support.h"
#include "worker/state/buffer/store_reader.h"

namespace millrace::processors {
namespace {

class StoredReader final : public TableReader {
 public:
  StoredReader(Context& context, const StoreSpec& store) : store_(context, store) {}

  Row get(const Record& probe) override {
    return lacks_window(probe) ? Row{} : store_.row(store_.encode_key(probe.key), probe.window);
  }
  Row get_before(const Record& probe) override {
    return lacks_window(probe) ? Row{} : store_.row_before(store_.encode_key(probe.key), probe.window);
  }
  void keep_rows_before() override { store_.keep_rows_before(); }

 private:
  [[nodiscard]] bool lacks_window(const Record& probe) const { return store_.timed() && !probe.window; }

  EntryStore store_;
};

// Keeps the rows that it has read, parsed, until the table changes.
class GlobalReader final : public TableReader {
 public:
  GlobalReader(const StoreLocation& location, StoreSpec store)
      : store_(std::move(store)), reader_(location.state->reader(location.index)) {}

  Row get(const Record& probe) override {
    const std::uint64_t changes = reader_->changes();
    if (changes != changes_ || cached_bytes_ > kMaxCachedBytes) {
      rows_.clear();
      cached_bytes_ = 0;
      changes_ = changes;
    }
    const std::string_view key = key_bytes(*store_.key_format, probe.key, key_scratch_);
    if (const auto cached = rows_.find(key); cached != rows_.end()) return cached->second;

    Row row;
    if (const std::optional<Millis> timestamp = reader_->get(key, value_scratch_)) {
      row = {store_.value_format->decode(value_scratch_).owned(), *timestamp};
      row.value.validate();
    }
    cached_bytes_ += sizeof(std::string) + key.size() + sizeof(Row) + row.value.memory_bytes();
    rows_.emplace(key, row);
    return row;
  }

 private:
  static constexpr std::size_t kMaxCachedBytes = std::size_t{512} * 1024;

  StoreSpec store_;
  std::shared_ptr<const state::StoreReader> reader_;
  absl::flat_hash_map<std::string, Row> rows_;
  std::size_t cached_bytes_ = 0;
  std::uint64_t changes_ = 0;
  std::string key_scratch_;
  // One for a thread, since hundreds of tasks must not each keep their largest value.
  static inline thread_local std::string value_scratch_;
};

class DerivedReader final : public TableReader {
 public:
  DerivedReader(Context& context, const TableView& parent, Function derive)
      : parent_(parent(context)), derive_(std::move(derive)) {}

  Row get(const Record& probe) override { return derived_from(parent_->get(probe), probe); }
  Row get_before(const Record& probe) override { return derived_from(parent_->get_before(probe), probe); }
  void keep_rows_before() override { parent_->keep_rows_before(); }
  void report_failures(const OnFailure& report) override { parent_->report_failures(report_ = report); }

 private:
  Row derived_from(const Row& row, const Record& probe) {
    if (row.value.is_null()) return {};
    const Record stored{.key = probe.key, .value = row.value, .timestamp = row.timestamp, .window = probe.window};
    Value derived = null_on_failure([&] { return derive_(stored).owned(); }, report_, stored);
    return derived.is_null() ? Row{} : Row{std::move(derived), row.timestamp};
  }

  std::unique_ptr<TableReader> parent_;
  Function derive_;
  OnFailure report_;
};

class PlainKeyReader final : public TableReader {
 public:
  PlainKeyReader(Context& context, const TableView& table) : rows_(table(context)) {}

  Row get(const Record& probe) override {
    Record plain = probe;
    plain.window.reset();
    return rows_->get(plain);
  }

 private:
  std::unique_ptr<TableReader> rows_;
};

class OwnKeyTypeReader final : public TableReader {
 public:
  OwnKeyTypeReader(Context& context, const TableView& table, serde::FormatPtr key_format)
      : rows_(table(context)), key_format_(std::move(key_format)) {}

  Row get(const Record& probe) override { return rows_->get(with_key_as_read(*key_format_, probe)); }
  Row get_before(const Record& probe) override { return rows_->get_before(with_key_as_read(*key_format_, probe)); }
  void keep_rows_before() override { rows_->keep_rows_before(); }
  void report_failures(const OnFailure& report) override { rows_->report_failures(report); }

 private:
  std::unique_ptr<TableReader> rows_;
  serde::FormatPtr key_format_;
};

Function keeping(Predicate keep) {
  return [keep = std::move(keep)](const Record& record) { return keep(record) ? record.value : Value(); };
}

enum class EmptyChanges : std::uint8_t { kSent, kLeftOut };

// A table whose rows are `derive` of its input's rows; or, without `derive`, the input's values.
class DerivedTable final : public Processor {
 public:
  DerivedTable(Context& context, Function derive, const TableOutput& output, EmptyChanges empty_changes)
      : context_(context),
        derive_(std::move(derive)),
        sends_old_values_(output.sends_old_values),
        leaves_out_empty_changes_(output.sends_old_values && !output.has_versions &&
                                  empty_changes == EmptyChanges::kLeftOut) {
    if (output.store) store_.emplace(context, *output.store);
    if (output.history) history_ = std::make_unique<RowHistory>(context, *output.store, *output.history);
  }

  void flush() override {
    if (history_) history_->flush();
  }
  void resume() override {
    if (history_) history_->resume();
  }
  bool forget(std::string_view key, Millis time) override {
    if (history_) history_->forget(key, time);
    return true;
  }

  void process(const Record& record) override {
    if (dropped_for_null_key(context_, record)) return;
    if (store_) {
      process_with(*store_, record);
    } else {
      process_without_store(record);
    }
  }

 private:
  [[nodiscard]] Value derived(const Record& record) const {
    return derive_ && !record.value.is_null() ? derive_(record) : record.value;
  }
  [[nodiscard]] bool is_left_out(const Record& change) const {
    return leaves_out_empty_changes_ && change.value.is_null() && change.old_value.is_null();
  }

  void process_with(EntryStore& store, const Record& record) {
    const std::string_view key = store.encode_key(record.key);
    Record change = record.with_value(store.storable(key, derived(record)));
    if (sends_old_values_) change.old_value = store.slot(key, record.window).value().value;
    if (is_left_out(change)) return;
    if (history_ && !history_->place(key, change)) return;
    if (change.superseded) return context_.forward(change);
    const EntryStore::Sending sending(store, key, record.window);
    store.put(key, record.window, change.value, record.timestamp);
    context_.forward(change);
  }

  void process_without_store(const Record& record) {
    Record change = record.with_value({});
    change.superseded = record.superseded && derive_;  // A table's source takes a stream, where that means nothing.
    if (sends_old_values_) {
      change.old_value = null_on_failure([&] { return derived(record.with_value(record.old_value)).owned(); });
    }
    try {
      change.value = derived(record);
    } catch (const expr::ValueError& error) {
      // The parent has moved on, and this row now reads as absent: whatever was built on the old one must hear of it.
      if (change.old_value.is_null()) throw;
      context_.fail(record, error);
    }
    if (!is_left_out(change)) context_.forward(change);
  }

  Context& context_;
  Function derive_;
  bool sends_old_values_;
  bool leaves_out_empty_changes_;
  std::optional<EntryStore> store_;
  std::unique_ptr<RowHistory> history_;
};

class TableGroupBy final : public Processor {
 public:
  TableGroupBy(Context& context, Function key, Function value, serde::FormatPtr key_format,
               serde::FormatPtr row_key_format)
      : context_(context),
        key_(std::move(key)),
        value_(std::move(value)),
        key_format_(std::move(key_format)),
        row_key_format_(std::move(row_key_format)) {}

  void process(const Record& record) override {
    if (record.superseded) return;
    const Record before = record.with_value(record.old_value);
    Member left;
    Member joined;
    try {
      left = member(before);
    } catch (const expr::ValueError&) {
      left = {};  // `onError` took it when it was new, so it is in no group.
    }
    try {
      joined = member(record);
      if (!record.value.is_null() && joined.key.is_null()) context_.count_drop(Drop::kNullKey);
    } catch (const expr::ValueError& error) {
      context_.fail(record, error);
    }

    if (left.exists() && joined.exists() && left.key_bytes == joined.key_bytes) {
      send(record, left.key, joined.value, left.value);
      return;
    }
    if (left.exists()) send(record, left.key, {}, left.value);
    if (joined.exists()) send(record, joined.key, joined.value, {});
  }

 private:
  // A row's part in a group.
  struct Member {
    Value key;
    Value value;
    std::string key_bytes;
    [[nodiscard]] bool exists() const { return !key.is_null() && !value.is_null(); }
  };

  Member member(const Record& row) {
    if (row.value.is_null()) return {};
    Member member{.key = key_(row), .value = value_ ? value_(row) : row.value};
    if (member.exists()) member.key_bytes = key_bytes(*key_format_, member.key, scratch_);
    return member;
  }

  void send(const Record& cause, const Value& key, const Value& value, const Value& old_value) {
    Record change = cause.with_value(value, old_value);
    change.key = key;
    if (row_key_format_)
      change.row_id = std::max<std::uint64_t>(1, stable_hash(key_bytes(*row_key_format_, cause.key, scratch_)));
    context_.forward(change);
  }

  Context& context_;
  Function key_;
  Function value_;
  serde::FormatPtr key_format_;
  serde::FormatPtr row_key_format_;
  std::string scratch_;
};

}  // namespace

TableView stored_view(StoreSpec store) {
  return [store = std::move(store)](Context& context) -> std::unique_ptr<TableReader> {
    const StoreLocation location = context.store(store.definition.name);
    if (location.global) return std::make_unique<GlobalReader>(location, store);
    return std::make_unique<StoredReader>(context, store);
  };
}

TableView filtered_view(TableView parent, Predicate keep) {
  return mapped_view(std::move(parent), keeping(std::move(keep)));
}

TableView mapped_view(TableView parent, Function map) {
  return maker_of<DerivedReader>(std::move(parent), std::move(map));
}

TableView by_plain_key(TableView table) { return maker_of<PlainKeyReader>(std::move(table)); }

TableView by_own_key_type(TableView table, serde::FormatPtr key_format) {
  return maker_of<OwnKeyTypeReader>(std::move(table), std::move(key_format));
}

Factory table_source(TableOutput output) { return table_map_values({}, std::move(output)); }

Factory table_filter(Predicate keep, TableOutput output) {
  return maker_of<DerivedTable>(keeping(std::move(keep)), std::move(output), EmptyChanges::kLeftOut);
}

Factory table_map_values(Function map, TableOutput output) {
  return maker_of<DerivedTable>(std::move(map), std::move(output), EmptyChanges::kSent);
}

Factory table_group_by(Function key, Function value, serde::FormatPtr key_format, serde::FormatPtr row_key_format) {
  return maker_of<TableGroupBy>(std::move(key), std::move(value), std::move(key_format), std::move(row_key_format));
}

}  // namespace millrace::processors
