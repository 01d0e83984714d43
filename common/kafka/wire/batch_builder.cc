#include "common/kafka/wire/batch_builder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

#include "common/kafka/wire/batch_format.h"

namespace millrace::kafka::wire {
namespace {

namespace format = batch_format;

std::uint64_t zigzag(std::int64_t number) {
  return (static_cast<std::uint64_t>(number) << 1U) ^ static_cast<std::uint64_t>(number >> 63U);
}

std::size_t varint_size(std::int64_t number) {
  return (static_cast<std::size_t>(std::bit_width(zigzag(number) | 1U)) + 6) / 7;
}

std::size_t field_size(const NullableBytes& bytes) {
  return bytes ? varint_size(std::ssize(*bytes)) + bytes->size() : 1;
}

char* put_varint(char* at, std::int64_t number) {
  std::uint64_t bits = zigzag(number);
  for (; bits >= 0x80; bits >>= 7U) *at++ = static_cast<char>(bits | 0x80U);
  *at++ = static_cast<char>(bits);
  return at;
}

char* put_field(char* at, const NullableBytes& bytes) {
  if (!bytes) return put_varint(at, -1);
  at = put_varint(at, std::ssize(*bytes));
  if (!bytes->empty()) std::memcpy(at, bytes->data(), bytes->size());
  return at + bytes->size();
}

template <typename Int>
void put(std::span<char> batch, std::size_t at, std::type_identity_t<Int> number) {
  const auto bits = static_cast<std::make_unsigned_t<Int>>(number);
  for (std::size_t i = 0; i < sizeof(Int); ++i) batch[at + i] = static_cast<char>(bits >> (8 * (sizeof(Int) - 1 - i)));
}

}  // namespace

BatchBuilder::BatchBuilder(ByteBuffer buffer) : bytes_(std::move(buffer)) { bytes_.clear(); }

bool BatchBuilder::append(const NullableBytes& key, const NullableBytes& value, Millis timestamp,
                          std::span<const HeaderView> headers, std::size_t most_bytes) {
  if (count_ == 0) base_timestamp_ = max_timestamp_ = timestamp;
  const Millis delta = timestamp - base_timestamp_;
  std::size_t length = 1 + varint_size(delta) + varint_size(count_) + field_size(key) + field_size(value) +
                       varint_size(std::ssize(headers));
  for (const HeaderView& header : headers) length += field_size(header.name) + field_size(header.value);
  const std::size_t skipped = count_ == 0 ? format::kHeaderBytes : 0;
  const std::size_t added = skipped + varint_size(static_cast<std::int64_t>(length)) + length;
  if (bytes_.size() + added > most_bytes) return false;

  char* at = put_varint(bytes_.room(added) + skipped, static_cast<std::int64_t>(length));
  *at++ = 0;  // A record's attributes are unused.
  at = put_varint(at, delta);
  at = put_varint(at, count_);
  at = put_field(at, key);
  at = put_field(at, value);
  at = put_varint(at, std::ssize(headers));
  for (const HeaderView& header : headers) at = put_field(put_field(at, header.name), header.value);
  bytes_.extend(added);
  ++count_;
  max_timestamp_ = std::max(max_timestamp_, timestamp);
  return true;
}

ByteBuffer BatchBuilder::finish(Compressor& compressor, ByteBuffer& scratch) {
  Codec codec = Codec::kNone;
  ByteBuffer batch;
  if (compressor.codec() != Codec::kNone) {
    scratch.clear();
    std::memset(scratch.room(format::kHeaderBytes), 0, format::kHeaderBytes);
    scratch.extend(format::kHeaderBytes);
    compressor.compress(bytes_.view().substr(format::kHeaderBytes), scratch);
    if (scratch.size() < bytes_.size()) codec = compressor.codec();
  }
  if (codec == Codec::kNone) {
    batch = std::move(bytes_);
  } else {
    // The copy is small, and the batch then holds no more memory than it needs while it waits for its answer.
    batch.append(scratch.view());
  }
  bytes_.clear();

  const std::span<char> bytes = batch.span();
  put<std::int32_t>(bytes, format::kLengthAt, static_cast<std::int32_t>(bytes.size() - format::kLeaderEpochAt));
  put<std::int8_t>(bytes, format::kMagicAt, format::kMagic);
  put<std::uint16_t>(bytes, format::kAttributesAt, static_cast<std::uint16_t>(codec));
  put<std::int32_t>(bytes, format::kLastOffsetDeltaAt, count_ - 1);
  put<std::int64_t>(bytes, format::kBaseTimestampAt, base_timestamp_);
  put<std::int64_t>(bytes, format::kMaxTimestampAt, max_timestamp_);
  put<std::int32_t>(bytes, format::kRecordCountAt, std::exchange(count_, 0));
  return batch;
}

void stamp_batch(std::span<char> batch, ProducerId producer, std::int32_t base_sequence, bool transactional) {
  const std::string_view view(batch.data(), batch.size());
  const unsigned codec = read_big_endian<std::uint16_t>(view.substr(format::kAttributesAt)) & format::kCodecBits;
  put<std::int64_t>(batch, format::kBaseOffsetAt, 0);
  put<std::int32_t>(batch, format::kLeaderEpochAt, -1);
  put<std::uint16_t>(batch, format::kAttributesAt,
                     static_cast<std::uint16_t>(codec | (transactional ? format::kTransactionalBit : 0U)));
  put<std::int64_t>(batch, format::kProducerIdAt, producer.id);
  put<std::int16_t>(batch, format::kProducerEpochAt, producer.epoch);
  put<std::int32_t>(batch, format::kBaseSequenceAt, base_sequence);
  put<std::uint32_t>(batch, format::kCrcAt, format::checksum(view));
}

}  // namespace millrace::kafka::wire
