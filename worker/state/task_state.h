#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "worker/state/engines/resources.h"
#include "worker/state/schema/changelog.h"
#include "worker/state/schema/store_definition.h"

namespace millrace::state {

class Checkpointer;
class Store;
class StoreReader;

// Tells how much of a timed store's changelog can be deleted. Note `newest` at a commit: once `expired_before` has
// passed that time, every record up to that commit has expired.
struct Horizon {
  Millis newest = 0;          // The latest window start or session end ever written.
  Millis expired_before = 0;  // Entries before this time can no longer be read.
};

// All the stores of one task: a write buffer over committed data, which is always a prefix of the changelogs. While a
// transaction commits, its writes lie sealed between the two. Only `store` shows writes that are open or sealed.
// Stores are numbered as in the definitions given to `open`. One thread at a time drives an instance, and it may be
// handed from one thread to another. Disk faults throw std::runtime_error.
class TaskState {
 public:
  // Creates `folder` or reopens the state in it. A store that is new, or kept in memory, starts empty at offset 0.
  static std::unique_ptr<TaskState> open(std::shared_ptr<Resources> resources, const std::filesystem::path& folder,
                                         std::vector<StoreDefinition> stores);
  // Keeps every store in memory, whatever its definition says, but for those with an engine of their own.
  static std::unique_ptr<TaskState> in_memory(std::vector<StoreDefinition> stores);
  virtual ~TaskState() = default;

  [[nodiscard]] virtual StorePosition position(std::size_t store) const = 0;

  // Applies committed changelog records, and `reached` with them. No write may be open or sealed.
  virtual void restore(std::size_t store, std::span<const ChangelogRecord> records, const StorePosition& reached) = 0;

  // Empties a store and resets its position.
  virtual void wipe(std::size_t store) = 0;

  // Roughly the memory that open writes hold. Cheap enough to ask after every record.
  [[nodiscard]] virtual std::size_t buffered_bytes() const = 0;

  // Encodes the open writes, and passes on those of logged stores. None may be sealed.
  virtual void write_changelogs(ChangelogWriter& writer) = 0;

  // Fixes the open writes as those that the next `apply` stores, and opens an empty buffer for later ones. They hold
  // the memory that `buffered_bytes` last gave until then. Nothing may have been written since `write_changelogs`, if
  // that was called, and nothing may be sealed already.
  virtual void seal() = 0;

  // Once the transaction has committed: moves the sealed writes into the stores in one batch, with a position per
  // store, or with none to leave them as they are. It seals first, unless that has been done. An entry that has been
  // looked up since `seal` keeps its address.
  virtual void apply(std::span<const StorePosition> positions) = 0;

  // Drops open and sealed writes, and whatever was decoded from them.
  virtual void discard() = 0;

  // Starts to write what was applied to disk, so that a restart replays less. With `wait`, returns when it is there.
  virtual void persist(bool wait) = 0;

  // As of the last `apply` or `restore`. Empty unless the store is timed.
  [[nodiscard]] virtual std::optional<Horizon> horizon(std::size_t store) const = 0;

  // For the typed views in stores.h.
  [[nodiscard]] virtual Store& store(std::size_t store) = 0;

  // Any thread may call this, and may keep the reader after the state has closed. See store_reader.h.
  [[nodiscard]] virtual std::shared_ptr<const StoreReader> reader(std::size_t store) const = 0;

  // Likewise. See checkpointer.h.
  [[nodiscard]] virtual std::shared_ptr<const Checkpointer> checkpointer() const = 0;
};

}  // namespace millrace::state
