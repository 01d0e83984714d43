#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "common/kafka/record_batch.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/byte_buffer.h"
#include "common/kafka/wire/codec.h"

// Reads the batches of a fetched partition, as views. Any bytes are safe to pass: damage is an Error with kBadBatch or
// kBadCompression. A log may still hold messages from before Kafka 0.11 (magic 0 and 1); each reads as a batch.
namespace millrace::kafka::wire {

inline constexpr ErrorCode kBadBatch = -199;

struct Batch {
  std::string_view bytes;  // All of it.
  std::string_view body;   // Its records, compressed with `codec`.
  std::int8_t magic = 0;
  Codec codec = Codec::kNone;
  bool transactional = false;
  bool control = false;  // It holds a marker, and no record for an app.
  bool log_append_time = false;
  // Compaction may have removed the records at either offset, or all. An old message tells only its last.
  std::int64_t base_offset = 0;
  std::int64_t last_offset = 0;
  std::int32_t leader_epoch = -1;
  std::int64_t producer_id = -1;
  std::int32_t record_count = 0;
  Millis base_timestamp = -1;
  Millis max_timestamp = -1;
};

// Takes the first batch off `bytes`. Empty if there is no whole one: a broker cuts its answer anywhere.
std::optional<Batch> take_batch(std::string_view& bytes);

void check_crc(const Batch& batch);

// Appends the decompressed body to `out`. A batch whose codec is kNone needs no such copy.
void expand_body(const Batch& batch, Decompressor& decompressor, ByteBuffer& out,
                 std::size_t limit = kMaxExpandedBytes);

// The same, but where the body would pass `limit` it returns false and leaves `out` as it was.
[[nodiscard]] bool try_expand_body(const Batch& batch, Decompressor& decompressor, ByteBuffer& out, std::size_t limit);

// Appends the records at `from` and later, as views into `body`: the batch's own, or what `expand_body` made of it.
// After a failure `out` may have gained some.
void read_records(const Batch& batch, std::string_view body, std::int64_t from, std::vector<Record>& out);

// Reads a batch that is too large to expand at once. An old message comes whole all the same.
class BatchStream {
 public:
  // The batch's bytes must outlive it.
  BatchStream(const Batch& batch, std::int64_t from);

  // Fills `piece` anew with about `bytes` of whole records, or one that is larger, and appends views of those at `from`
  // and later. Returns false if that was the last piece.
  [[nodiscard]] bool next(ByteBuffer& piece, std::size_t bytes, std::vector<Record>& out);

 private:
  Batch batch_;
  std::int64_t from_;
  Decompressor decompressor_;
  bool has_more_ = true;  // Of the decompressor.
  ByteBuffer started_;    // The part of a record that came with the last piece.
  std::int64_t records_read_ = 0;
  std::int64_t last_delta_ = -1;
};

// Replaces the contents of `out`. The record must come from `read_records`, and its body must still be there.
void read_record_headers(const Record& record, std::vector<HeaderView>& out);

// Whether a control batch ends its producer's transaction by aborting it.
bool is_abort_marker(const Batch& batch);

}  // namespace millrace::kafka::wire
