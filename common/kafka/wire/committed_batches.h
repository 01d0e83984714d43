#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/kafka/types.h"
#include "common/kafka/wire/batch_reader.h"
#include "common/kafka/wire/fetch_messages.h"

namespace millrace::kafka::wire {

// What a read_committed reader gets out of one partition of a response.
struct CommittedBatches {
  std::vector<Batch> batches;  // No markers, and none aborted or empty. The first may begin before the offset.
  std::int64_t next_offset = 0;
  std::int32_t last_epoch = -1;      // Of the batch that ends there. Negative if the offset has not moved.
  std::size_t next_batch_bytes = 0;  // Of the one that the response cuts off, if it shows that.
  std::optional<Error> damage;       // Of the one at `next_offset`.
};

// Decompresses nothing. Any bytes are safe to pass.
CommittedBatches committed_batches(const FetchedPartition& fetched, std::int64_t offset, bool check_crcs);

}  // namespace millrace::kafka::wire
