#include "worker/state/engines/small_files.h"

#include <rocksdb/db.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

namespace millrace::state {

std::span<const std::uint64_t> find_small_neighbours(std::span<const std::uint64_t> sizes) {
  constexpr std::size_t kFewestFiles = 16;
  constexpr std::size_t kMostFiles = 256;
  constexpr std::uint64_t kMostBytes = std::uint64_t{16} << 20U;
  for (; sizes.size() >= kFewestFiles; sizes = sizes.subspan(1)) {
    std::uint64_t total = 0;
    std::uint64_t largest = 0;
    std::size_t worth_merging = 0;
    for (std::size_t files = 1; files <= std::min(sizes.size(), kMostFiles); ++files) {
      total += sizes[files - 1];
      if (total > kMostBytes) break;
      largest = std::max(largest, sizes[files - 1]);
      if (2 * largest <= total) worth_merging = files;
    }
    if (worth_merging >= kFewestFiles) return sizes.first(worth_merging);
  }
  return {};
}

rocksdb::Status merge_small_files(rocksdb::DB& database, rocksdb::ColumnFamilyHandle& family) {
  rocksdb::ColumnFamilyMetaData tree;
  database.GetColumnFamilyMetaData(&family, &tree);
  for (const rocksdb::LevelMetaData& level : tree.levels) {
    if (level.level == 0) continue;  // RocksDB goes by the number of these files.
    std::vector<std::uint64_t> sizes;
    std::vector<std::string> names;
    for (const rocksdb::SstFileMetaData& file : level.files) {
      sizes.push_back(file.size);
      names.push_back(file.relative_filename);
    }
    const std::span<const std::uint64_t> run = find_small_neighbours(sizes);
    if (run.empty()) continue;
    const auto first = names.begin() + (run.data() - sizes.data());
    const rocksdb::Status status = database.CompactFiles({}, &family, {first, first + std::ssize(run)}, level.level);
    // These say that a compaction in the background has taken one of the files.
    return status.IsAborted() || status.IsInvalidArgument() ? rocksdb::Status::OK() : status;
  }
  return rocksdb::Status::OK();
}

}  // namespace millrace::state
