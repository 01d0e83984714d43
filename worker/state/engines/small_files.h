#pragma once

#include <cstdint>
#include <span>

namespace rocksdb {
class ColumnFamilyHandle;
class DB;
class Status;
}  // namespace rocksdb

// RocksDB puts an ingested file that overlaps no other straight into the last level, and merges files only with those
// that they overlap. A store whose keys only increase would so keep a file, and keep it open, for every spill.
namespace millrace::state {

// Takes the sizes of a level's files, in the order of their keys, and returns the first neighbours among them that are
// worth merging; or none. Those are 16 to 256 files, with at most 16 MiB between them. No one of them is over half of
// that, so a byte is written again only when its file at least doubles.
std::span<const std::uint64_t> find_small_neighbours(std::span<const std::uint64_t> sizes);

// Merges one such run of files, if the family has any, on the calling thread.
rocksdb::Status merge_small_files(rocksdb::DB& database, rocksdb::ColumnFamilyHandle& family);

}  // namespace millrace::state
