#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/log.h"
#include "worker/state/engines/key_filter.h"
#include "worker/state/engines/packed_table.h"
#include "worker/state/engines/rocksdb_files.h"
#include "worker/state/engines/rocksdb_resources.h"

namespace millrace::state {

// A task's committed data: for each store a packed table that takes the commits, another while that one's predecessor
// spills, and the files. A spill takes all stores as of one commit, so the files always hold a whole commit.
//
// One thread, the owner, writes. Any may read or spill, but none may read during a `commit`. After a spill has failed
// reads stay right, and every later commit and spill throws that failure.
class LayeredDatabase final : public Spiller::Source {
 public:
  // What a reader may keep from one scan to the next. It keeps files from being deleted.
  struct KeptScanner {
    std::optional<RocksDbFiles::Scanner> scanner;
    std::uint64_t spills = 0;
  };

  LayeredDatabase(const Resources& resources, std::string folder, const std::vector<std::string>& stores);
  LayeredDatabase(const LayeredDatabase&) = delete;
  LayeredDatabase& operator=(const LayeredDatabase&) = delete;
  // Forgets what has not been spilled.
  ~LayeredDatabase() override;

  [[nodiscard]] const RocksDbFiles& files() const { return files_; }

  bool get(std::size_t family, std::string_view key, std::string& value);
  // `kept` may be null.
  void scan(std::size_t family, const ScanRange& range, KeptScanner* kept, const ByteStore::Visitor& visit);

  // These gather a batch, as ByteStore's do. A null value erases.
  void write(std::size_t family, std::string_view key, NullableBytes value);
  void erase_range(std::size_t family, std::string_view from, std::string_view to);
  void expire_before(std::size_t family, Millis time) { stores_[family].expired_before = time; }
  // It may have to spill, if memory is short.
  void commit();

  // While a store is loading, its files are not compacted: one pass afterwards writes each entry once, where many on
  // the way would write it several times. That pass also waits for the process's other loads, which it would slow down.
  void set_bulk_loading(std::size_t family, bool loading);

  void spill_in_background();
  // Returns when all that was committed before the call is in the files.
  void spill();
  // See RocksDbFiles::link_copy. The copy holds the last spill.
  void link_copy(const std::string& folder, bool as_base);

  [[nodiscard]] std::size_t spillable_bytes() const override { return open_bytes_; }
  [[nodiscard]] bool is_bulk_loading() const override;
  void work_in_background(bool short_of_memory) noexcept override;

 private:
  struct Store {
    // Guarded by `layers_`. Each may be null.
    std::shared_ptr<PackedTable> open;
    std::shared_ptr<const PackedTable> spilling;
    std::unique_ptr<KeyFilter> filter;  // Of the keys in the files, and of their shared prefixes.

    // Guarded by `spilling_`. A filter that is being built has all that spilled since, and the keys before `unread`.
    std::unique_ptr<KeyFilter> coming_filter;
    std::string unread;

    std::optional<Millis> expired_before;  // The owner's.
    std::atomic<bool> bulk_loading = false;
    // How many more times the files may be read for nothing before a filter is worth building.
    std::atomic<std::int64_t> misses_to_filter = 0;
  };

  struct Write {
    enum class Kind : std::uint8_t { kPut, kErase, kEraseRange };
    std::uint64_t hash = 0;
    std::uint32_t key_size = 0;
    std::uint32_t value_size = 0;  // Or that of a range's end.
    std::uint32_t family = 0;
    Kind kind = Kind::kPut;
  };

  void gather(const Write& write, std::string_view key, std::string_view value);
  void apply(std::span<const Write> writes, std::string_view bytes);
  void erase(Store& store, std::string_view key, std::uint64_t hash);
  bool end_bulk_load(Store& store);
  void count_miss(Store& store);
  void throw_if_failed() const;
  void keep_failure();

  // With `spilling_` held.
  void spill_now();
  void resume_compactions();
  void write_out(std::size_t family, const PackedTable& table);
  void review_filter(std::size_t family);
  void build_filter(std::size_t family);

  const RocksDbResources resources_;
  const log::Context log_context_ = log::Scope::current();
  RocksDbFiles files_;
  std::vector<Store> stores_;  // By family.

  // The batch in hand, and how large the last was.
  std::vector<Write> writes_;
  std::string written_bytes_;
  std::size_t last_writes_ = 0;
  std::size_t last_written_bytes_ = 0;

  std::mutex spilling_;  // Held throughout a spill, and taken before `layers_`.
  std::atomic<bool> wants_spill_ = false;

  mutable std::mutex layers_;
  std::uint64_t spills_ = 0;
  std::exception_ptr failure_;
  std::atomic<std::size_t> open_bytes_ = 0;
  std::atomic<std::size_t> spilling_bytes_ = 0;
};

}  // namespace millrace::state
