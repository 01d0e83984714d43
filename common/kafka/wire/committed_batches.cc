#include "common/kafka/wire/committed_batches.h"

#include <algorithm>
#include <functional>
#include <set>
#include <string_view>

#include "common/kafka/wire/batch_format.h"

namespace millrace::kafka::wire {
namespace {

// Follows which producers are within a transaction that they will abort.
class Aborts {
 public:
  explicit Aborts(const std::vector<AbortedTransaction>& aborted) : to_come_(aborted) {
    std::ranges::sort(to_come_, std::greater(), &AbortedTransaction::first_offset);
  }

  // For each batch, in order.
  bool is_for_readers(const Batch& batch) {
    for (; !to_come_.empty() && to_come_.back().first_offset <= batch.last_offset; to_come_.pop_back()) {
      open_.insert(to_come_.back().producer_id);
    }
    const bool is_open = open_.contains(batch.producer_id);
    if (is_open && is_abort_marker(batch)) open_.erase(batch.producer_id);
    return !batch.control && !(batch.transactional && is_open);
  }

 private:
  std::vector<AbortedTransaction> to_come_;
  std::set<std::int64_t> open_;
};

}  // namespace

CommittedBatches committed_batches(const FetchedPartition& fetched, std::int64_t offset, bool check_crcs) {
  CommittedBatches found{.next_offset = offset};
  Aborts aborts(fetched.aborted);
  std::string_view rest = fetched.batches;
  try {
    while (const std::optional<Batch> batch = take_batch(rest)) {
      // Also of those that are passed over, since the damage may be in what says to do so.
      if (check_crcs) check_crc(*batch);
      const bool is_for_readers = aborts.is_for_readers(*batch);
      if (batch->last_offset < found.next_offset) continue;
      // No checksum covers the base offset.
      if (found.next_offset > offset && batch->magic == batch_format::kMagic &&
          batch->base_offset < found.next_offset) {
        throw Error(kBadBatch, "read a record batch", "it overlaps the one before");
      }
      if (is_for_readers && batch->record_count > 0) found.batches.push_back(*batch);
      found.next_offset = batch->last_offset + 1;
      found.last_epoch = batch->leader_epoch;
    }
  } catch (const Error& error) {
    found.damage = error;
    return found;
  }
  if (rest.size() >= batch_format::kLeaderEpochAt) {
    const auto length = read_big_endian<std::int32_t>(rest.substr(batch_format::kLengthAt));
    if (length > 0) found.next_batch_bytes = batch_format::kLeaderEpochAt + static_cast<std::size_t>(length);
  }
  return found;
}

}  // namespace millrace::kafka::wire
