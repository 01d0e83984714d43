#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "worker/state/store_definition.h"

namespace millrace::state {

// The block cache and the memory budgets that all of a process's stores share.
class Resources;
std::shared_ptr<Resources> make_resources(std::size_t memory_bytes);

class Checkpointer;
class Store;
class StoreReader;

struct ChangelogRecord {
  std::string_view key;
  NullableBytes value;  // Null deletes.
  Millis timestamp = 0;
};

class ChangelogWriter {
 public:
  virtual ~ChangelogWriter() = default;
  // The record's bytes are valid only during the call.
  virtual void write(std::size_t store, const ChangelogRecord& record) = 0;
};

// How much of its changelog a store holds. It is stored atomically with the data.
struct StorePosition {
  std::int64_t offset = 0;     // The next changelog record to apply.
  std::string topic_id;        // Empty for a store that has applied nothing.
  Millis caught_up_at_ms = 0;  // The wall clock when the store last held all of its changelog.
  std::string partitions;      // A global table's position in each partition: opaque here, versioned by its writer.
  bool operator==(const StorePosition&) const = default;
};

// Tells how much of a window or session store's changelog is dead: once `expired_before` passes what `newest` was at
// some commit, every record up to that commit has expired.
struct Horizon {
  Millis newest = 0;          // The latest window start or session end ever written.
  Millis expired_before = 0;  // Entries before this time can no longer be read.
};

// All the stores of one task: a write buffer over committed data, which is always a prefix of the changelogs.
// Stores are numbered as in the definitions given to `open`. One thread at a time drives an instance, and it may be
// handed from one thread to another. Disk faults throw std::runtime_error.
class TaskState {
 public:
  // Creates `folder` or takes up what it holds. A store that is new, or kept in memory, starts empty at offset 0.
  static std::unique_ptr<TaskState> open(std::shared_ptr<Resources> resources, const std::filesystem::path& folder,
                                         std::vector<StoreDefinition> stores);
  // Keeps every store in memory, whatever its definition says, but for those with an engine of their own.
  static std::unique_ptr<TaskState> in_memory(std::vector<StoreDefinition> stores);
  virtual ~TaskState() = default;

  [[nodiscard]] virtual StorePosition position(std::size_t store) const = 0;

  // Applies committed changelog records, and `reached` with them. The write buffer must be empty.
  virtual void restore(std::size_t store, std::span<const ChangelogRecord> records, const StorePosition& reached) = 0;

  // Empties a store and resets its position.
  virtual void wipe(std::size_t store) = 0;

  // Roughly the memory that uncommitted writes hold. Cheap enough to ask after every record.
  [[nodiscard]] virtual std::size_t buffered_bytes() const = 0;

  // Encodes the buffered writes, and passes on those of logged stores.
  virtual void write_changelogs(ChangelogWriter& writer) = 0;

  // Once the transaction has committed: moves the buffer into the stores in one batch, with a position per store, or
  // with none to leave them as they are. Nothing may have been written since `write_changelogs`, if that was called.
  virtual void apply(std::span<const StorePosition> positions) = 0;

  // Drops the buffer, and whatever was decoded from it.
  virtual void discard() = 0;

  // Starts to write what was applied to disk, so that a restart replays less. With `wait`, returns when it is there.
  virtual void persist(bool wait) = 0;

  // As of the last `apply` or `restore`. Empty for a key-value store.
  [[nodiscard]] virtual std::optional<Horizon> horizon(std::size_t store) const = 0;

  // For the typed views in stores.h.
  [[nodiscard]] virtual Store& store(std::size_t store) = 0;

  // Any thread may call this, and may keep the reader after the state has closed. See store_reader.h.
  [[nodiscard]] virtual std::shared_ptr<const StoreReader> reader(std::size_t store) const = 0;

  // Likewise. See checkpointer.h.
  [[nodiscard]] virtual std::shared_ptr<const Checkpointer> checkpointer() const = 0;
};

}  // namespace millrace::state
