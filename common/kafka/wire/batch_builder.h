#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "common/kafka/wire/byte_buffer.h"
#include "common/kafka/wire/codec.h"

namespace millrace::kafka::wire {

// Writes records straight into the bytes of one batch.
class BatchBuilder {
 public:
  BatchBuilder() = default;
  // Builds in the memory of `buffer`.
  explicit BatchBuilder(ByteBuffer buffer);

  [[nodiscard]] std::int32_t count() const { return count_; }
  // With the batch's header, before compression. It is 0 while there is no record.
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] std::size_t capacity() const { return bytes_.capacity(); }

  // Returns false, and adds nothing, if the batch would pass `most_bytes`. `timestamp` must not be negative.
  [[nodiscard]] bool append(const NullableBytes& key, const NullableBytes& value, Millis timestamp,
                            std::span<const HeaderView> headers, std::size_t most_bytes);

  // Gives the batch, which must have a record and still needs `stamp_batch`, and starts on the next. Records that
  // would not shrink stay uncompressed, so the batch is never larger than `size` said. `scratch` is working memory.
  [[nodiscard]] ByteBuffer finish(Compressor& compressor, ByteBuffer& scratch);

 private:
  ByteBuffer bytes_;
  std::int32_t count_ = 0;
  Millis base_timestamp_ = 0;
  Millis max_timestamp_ = 0;
};

struct ProducerId {
  std::int64_t id = -1;
  std::int16_t epoch = -1;
  bool operator==(const ProducerId&) const = default;
};

// Makes a whole batch, built here or fetched, this producer's, and sets its checksum.
void stamp_batch(std::span<char> batch, ProducerId producer, std::int32_t base_sequence, bool transactional);

// Sequence numbers wrap from the largest to 0.
constexpr std::int32_t sequence_after(std::int32_t sequence, std::int32_t records) {
  return static_cast<std::int32_t>((std::int64_t{sequence} + records) % (std::int64_t{1} << 31U));
}

}  // namespace millrace::kafka::wire
