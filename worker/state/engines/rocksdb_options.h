#pragma once

#include <rocksdb/options.h>

#include <cstdint>

#include "worker/state/engines/resources.h"

namespace millrace::state {

rocksdb::DBOptions database_options(const Resources& resources);
rocksdb::ColumnFamilyOptions family_options(const Resources& resources);
// For reading one table file through, with next to no memory.
rocksdb::Options options_for_checking();

// Whether a file with these counts is worth a compaction of its own.
inline bool is_mostly_tombstones(std::uint64_t tombstones, std::uint64_t entries) {
  constexpr std::uint64_t kWorthwhile = 10'000;
  return tombstones >= kWorthwhile && tombstones * 4 > entries * 3;
}

// Whether a file is missing or holds something else than was written, as opposed to a fault of the disk.
inline bool is_damage(const rocksdb::Status& status) { return status.IsCorruption() || status.IsPathNotFound(); }
// The same, when files are opened. A changed byte can then also pass for a feature that this RocksDB lacks.
inline bool is_unreadable(const rocksdb::Status& status) {
  return is_damage(status) || status.IsNotSupported() || status.IsInvalidArgument() || status.IsNotFound();
}

}  // namespace millrace::state
