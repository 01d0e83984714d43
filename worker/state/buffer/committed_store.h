#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "worker/state/buffer/store.h"
#include "worker/state/buffer/store_reader.h"
#include "worker/state/buffer/summary.h"
#include "worker/state/schema/store_encoding.h"

namespace millrace::state {

// Keeps other threads out of a task's engines while its owner writes. The owner reads without it.
class EngineLock {
 public:
  [[nodiscard]] std::shared_lock<std::shared_mutex> for_reading();
  [[nodiscard]] std::unique_lock<std::shared_mutex> for_writing();

 private:
  std::mutex turnstile_;  // A waiting writer holds it, so that a stream of readers cannot starve commits.
  std::shared_mutex engines_;
};

// The changes of one commit to one store, in the engine's own keys.
class Batch {
 public:
  Batch(const StoreEncoding& encoding, Summary summary) : encoding_(&encoding), summary_(std::move(summary)) {}

  void reserve(std::size_t changes, std::size_t bytes);
  // The last change to an entry wins. Changes to entries that the summary shows as expired are left out.
  void add(const EntryId& id, NullableBytes value, Millis timestamp, Entry::InEngine in_engine);
  [[nodiscard]] const Summary& summary() const { return summary_; }
  void set_position(const StorePosition& position) { summary_.position = position; }
  [[nodiscard]] bool empty() const { return changes_.empty(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_.size(); }

  // Leaves each key once. A tree takes sorted keys several times faster.
  void sort();
  void write_to(ByteStore& engine) const;

 private:
  struct Change {
    std::uint64_t head = 0;  // While sorting: the first 8 bytes of its key after those that all keys share.
    std::size_t offset = 0;  // Of its key in `bytes_`. Its value follows.
    std::uint32_t key_size = 0;
    std::uint32_t value_size = 0;
    bool erases = false;
  };

  Change& add_key(Order order, const EntryId& id, bool erases);
  [[nodiscard]] std::string_view key_of(const Change& change) const;

  const StoreEncoding* encoding_;
  Summary summary_;
  std::string bytes_;
  std::vector<Change> changes_;
};

// A store's engine and summary. Only the StoreReader methods are for other threads than the owner's.
class CommittedStore final : public StoreReader {
 public:
  // Empties an engine that holds data with another fingerprint. An engine is not kept up to date on what has expired,
  // so it is also emptied if `definition` brings such entries back to life; without a changelog it loses only those.
  CommittedStore(StoreDefinition definition, std::unique_ptr<ByteStore> engine, std::shared_ptr<EngineLock> lock);

  [[nodiscard]] const StoreEncoding& encoding() const { return encoding_; }
  [[nodiscard]] const Summary& summary() const { return summary_; }
  [[nodiscard]] ByteStore& engine() const { return *engine_; }

  // Call these two in turn under the write lock. In between, other stores may stage into the same engine batch.
  void stage(const Batch& batch);
  void commit(const Batch& batch);

  void restore(std::span<const ChangelogRecord> records, const StorePosition& reached);
  // A long restore into an empty store counts as a bulk load, until this is called.
  void end_bulk_load();
  void wipe();
  void close();
  // Any thread may call this. Throws StoreUnavailable.
  void require_open() const { const auto reading = lock_while_open(); }
  // Likewise. See Checkpointer::export_entries; `index` is passed on to `writer`.
  void export_entries(std::size_t index, ChangelogWriter& writer) const;

  [[nodiscard]] const StoreDefinition& definition() const override { return definition_; }
  [[nodiscard]] std::uint64_t changes() const override { return changes_.load(); }
  [[nodiscard]] StorePosition position() const override;
  std::optional<Millis> get(std::string_view key, std::string& value) const override;
  [[nodiscard]] RowPage read(const RowRange& range) const override;

 private:
  class PageReader;

  void erase_revived(Millis had_expired_before);
  [[nodiscard]] std::shared_lock<std::shared_mutex> lock_while_open() const;

  const StoreDefinition definition_;
  const StoreEncoding encoding_;
  const std::shared_ptr<EngineLock> lock_;
  std::atomic<std::uint64_t> changes_ = 0;

  std::optional<std::size_t> bulk_bytes_;  // Restored since the store was empty, if nothing else has happened since.

  // Guarded by `lock_`.
  std::unique_ptr<ByteStore> engine_;  // Null once closed.
  Summary summary_;
  std::uint64_t wipes_ = 0;
};

}  // namespace millrace::state
