#pragma once

#include <absl/container/btree_map.h>

#include <array>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/state/buffer/committed_store.h"
#include "worker/state/buffer/empty_ranges.h"
#include "worker/state/buffer/entry_cache.h"
#include "worker/state/buffer/session_lists.h"
#include "worker/state/engines/hash_index.h"
#include "worker/state/engines/resources.h"

namespace millrace::state {

// One store's write buffer and decoded entries, over its committed data. It belongs to the task's thread.
class BufferedStore final : public Store {
 public:
  // `buffered_bytes` is the task's total, which this adds to and the task resets.
  BufferedStore(std::shared_ptr<CommittedStore> committed, std::shared_ptr<DecodedBudget> budget,
                std::size_t& buffered_bytes);
  BufferedStore(const BufferedStore&) = delete;
  BufferedStore& operator=(const BufferedStore&) = delete;
  ~BufferedStore() override;

  [[nodiscard]] const std::shared_ptr<CommittedStore>& committed() const { return committed_; }
  [[nodiscard]] bool has_writes() const { return !written_.empty(); }

  // The steps of a commit, in order. The first is optional, and the last follows once the engine has the batch. The
  // store may be used between the last two: the sealed entries stay in the cache, and scans still count them as
  // written.
  void write_changelog(std::size_t store, ChangelogWriter& writer);
  [[nodiscard]] Batch seal();
  void finish_commit();

  // Forgets all but the committed data. Also needed whenever that changes by other ways than a commit.
  void reset();

  [[nodiscard]] const StoreDefinition& definition() const override { return committed_->definition(); }
  void bind(std::unique_ptr<EntryCodec> codec) override;
  Entry& find(const EntryId& id, bool load) override;
  void wrote(Entry& entry) override;
  std::int32_t next_sequence() override;
  [[nodiscard]] Millis expired_before() const override { return expired_before_; }
  std::unique_ptr<Cursor> scan_keys(std::string_view from, std::optional<std::string_view> to,
                                    Direction direction) override;
  std::unique_ptr<Cursor> scan_keys_at(Millis time, std::string_view from, std::string_view to) override;
  std::unique_ptr<Cursor> scan_key(std::string_view key, Millis from, Millis to, std::int64_t max_tail,
                                   Direction direction) override;
  std::unique_ptr<Cursor> scan_times(Millis from, Millis to, Direction direction) override;
  std::unique_ptr<Cursor> scan_around(Millis from, Millis to, Direction direction) override;

 private:
  friend class KeyCursor;
  friend class MergedCursor;

  // Written entries by their keys in the engine.
  using SortedWrites = absl::btree_map<std::string_view, Entry*>;
  struct LazilySorted {
    SortedWrites entries;
    std::size_t covered = 0;  // How many of `written_` it holds.
  };

  Entry& create(const EntryId& id, std::size_t hash, bool load);
  bool read_committed(const EntryId& id, Entry& entry);
  void decode(std::string_view stored, Entry& entry);
  void update_size(Entry& entry);
  void track_presence(const Entry& entry);
  std::unique_ptr<Cursor> scan_segments(std::string_view key, Millis from, Millis to, std::int64_t max_tail,
                                        Direction direction);
  std::string_view engine_key(Order order, const EntryId& id);
  const SortedWrites& sorted_writes(Order order);
  const GroupIndex& writes_by_key();
  template <typename Log>
  Batch encode_writes(const Log& log);
  [[nodiscard]] bool is_transient(const Entry& entry) const;
  void forget_scans();

  std::shared_ptr<CommittedStore> committed_;
  const StoreEncoding& encoding_;
  std::shared_ptr<DecodedBudget> budget_;
  std::size_t& buffered_bytes_;
  std::unique_ptr<EntryCodec> codec_;
  EntryCache cache_;
  EmptyRanges empty_ranges_;
  std::optional<SessionLists> session_lists_;

  // As the summary's, but counting the buffer.
  Millis newest_ = 0;
  Millis expired_before_ = 0;
  std::int32_t sequence_ = 0;
  Millis all_cached_after_ = 0;  // Every entry with a later time is in the cache, so a miss needs no read.

  std::vector<Entry*> written_;  // In the order of their first writes: the sealed ones, then the open ones.
  std::size_t sealed_ = 0;       // How many are sealed. One that has been written again is there twice.
  std::vector<Entry*> sealed_erasures_;
  std::pmr::monotonic_buffer_resource sorted_keys_;
  std::array<LazilySorted, 2> sorted_;  // Per Order. Only scans pay for it.
  GroupIndex by_key_;                   // Places in `written_`, by the record's key. Likewise.
  std::size_t by_key_covers_ = 0;
  std::size_t last_sealed_ = 0;  // How many the last commit had, to size the next.
  int crowded_scans_ = 0;        // How many more scans of one key are taken to find too many entries for a KeyCursor.
  std::vector<std::unique_ptr<Entry>> expired_;

  std::optional<Batch> logged_;  // From `write_changelog` until `seal`.
  bool wrote_since_logged_ = false;
  std::uint64_t generation_ = 0;  // Changes whenever the committed data may have.

  std::string key_scratch_;
  KeyRange range_scratch_;
  // One for a thread, since hundreds of tasks must not each keep their largest value.
  static inline thread_local std::string value_scratch_;
};

}  // namespace millrace::state
