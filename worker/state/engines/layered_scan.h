#pragma once

#include <cstdint>

#include "worker/state/engines/byte_store.h"
#include "worker/state/engines/packed_table.h"
#include "worker/state/engines/rocksdb_files.h"

namespace millrace::state {

// Visits a store's keys in `range`. Its layers are `newer`, `older` and `files`, and any may be null. A key's row in
// one layer, or a range that it has erased, hides what the later ones have.
void scan_layers(const PackedTable* newer, const PackedTable* older, RocksDbFiles::Scanner* files,
                 const ScanRange& range, const ByteStore::Visitor& visit);

// A running count of the rows that this thread's calls have stepped over.
std::uint64_t dead_rows_passed();

}  // namespace millrace::state
