#include "common/kafka/wire/batch_reader.h"

#include <fmt/format.h>
#include <xxhash.h>
#include <zlib.h>

#include <algorithm>
#include <limits>
#include <string>

#include "common/kafka/wire/batch_format.h"

namespace millrace::kafka::wire {
namespace {

namespace format = batch_format;

constexpr std::size_t kMessageCrcAt = 12;  // In a message of magic 0 or 1. It covers all from the magic on.
constexpr std::size_t kLongestVarint = 10;
// Offsets stay so far below the largest number that no sum with a delta overflows.
constexpr std::int64_t kMaxOffset = std::numeric_limits<std::int64_t>::max() / 2;

constexpr std::string_view kMiscounted = "it has more or fewer records than its header says";

[[noreturn]] void fail(std::string_view why) { throw Error(kBadBatch, "read a record batch", why); }

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  [[nodiscard]] const char* position() const { return at_; }
  [[nodiscard]] std::size_t left() const { return static_cast<std::size_t>(end_ - at_); }

  std::string_view bytes(std::int64_t length) {
    const auto size = static_cast<std::size_t>(length);  // A negative one is then too large.
    if (size > left()) fail("a length passes the end of its record or batch");
    at_ += size;
    return {at_ - size, size};
  }

  template <typename Int>
  Int fixed() {
    return read_big_endian<Int>(bytes(sizeof(Int)));
  }

  std::int64_t varint() {
    std::uint64_t bits = 0;
    for (unsigned shift = 0; at_ != end_ && shift < 7 * kLongestVarint; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(*at_++);
      bits |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return static_cast<std::int64_t>((bits >> 1U) ^ (0 - (bits & 1U)));
    }
    fail("a number has no end");
  }

  NullableBytes nullable(std::int64_t length) { return length < 0 ? NullableBytes() : bytes(length); }
  NullableBytes field() { return nullable(varint()); }

 private:
  const char* at_;
  const char* end_;
};

template <typename Int>
Int header_field(std::string_view batch, std::size_t at) {
  return read_big_endian<Int>(batch.substr(at));
}

void set_attributes(Batch& batch, unsigned attributes) {
  const unsigned codec = attributes & format::kCodecBits;
  if (codec > static_cast<unsigned>(Codec::kZstd)) fail(fmt::format("its codec, number {}, is unknown", codec));
  batch.codec = static_cast<Codec>(codec);
  batch.log_append_time = (attributes & format::kLogAppendTimeBit) != 0;
}

void read_batch_header(Batch& batch) {
  const std::string_view bytes = batch.bytes;
  if (bytes.size() < format::kHeaderBytes) fail("it is shorter than its header");
  const unsigned attributes = header_field<std::uint16_t>(bytes, format::kAttributesAt);
  set_attributes(batch, attributes);
  batch.transactional = (attributes & format::kTransactionalBit) != 0;
  batch.control = (attributes & format::kControlBit) != 0;
  batch.last_offset += header_field<std::int32_t>(bytes, format::kLastOffsetDeltaAt);
  batch.leader_epoch = header_field<std::int32_t>(bytes, format::kLeaderEpochAt);
  batch.producer_id = header_field<std::int64_t>(bytes, format::kProducerIdAt);
  batch.record_count = header_field<std::int32_t>(bytes, format::kRecordCountAt);
  batch.base_timestamp = header_field<std::int64_t>(bytes, format::kBaseTimestampAt);
  batch.max_timestamp = header_field<std::int64_t>(bytes, format::kMaxTimestampAt);
  batch.body = bytes.substr(format::kHeaderBytes);
  if (batch.last_offset < batch.base_offset || batch.record_count < 0) fail("it counts fewer than no records");
}

// Returns how many `bytes` hold. `last_delta` is the offset of the record before them, counted from the batch's base.
std::int32_t read_whole_records(const Batch& batch, std::string_view bytes, std::int64_t from, std::int64_t& last_delta,
                                std::vector<Record>& out) {
  const std::int64_t greatest_delta = batch.last_offset - batch.base_offset;
  std::int32_t count = 0;
  for (Cursor records(bytes); records.left() > 0; ++count) {
    if (count == batch.record_count) fail(kMiscounted);
    const char* const start = records.position();
    Cursor in(records.bytes(records.varint()));
    in.bytes(1);  // A record's attributes are unused.
    const auto time_delta = static_cast<std::uint64_t>(in.varint());
    const std::int64_t delta = in.varint();
    if (delta <= last_delta || delta > greatest_delta) fail("its offsets are out of order");
    last_delta = delta;
    if (batch.base_offset + delta < from) continue;

    Record& record = out.emplace_back();
    record.offset = batch.base_offset + delta;
    record.timestamp = batch.log_append_time
                           ? batch.max_timestamp
                           : static_cast<Millis>(static_cast<std::uint64_t>(batch.base_timestamp) + time_delta);
    record.key = in.field();
    record.value = in.field();
    if (in.varint() != 0) record.origin = const_cast<char*>(start);
  }
  return count;
}

// Where the last record ends that `bytes` surely hold whole.
std::size_t whole_records_bytes(std::string_view bytes) {
  std::size_t whole = 0;
  for (Cursor in(bytes); in.left() >= kLongestVarint; whole = bytes.size() - in.left()) {
    const std::int64_t length = in.varint();
    if (length > static_cast<std::int64_t>(in.left())) break;
    in.bytes(length);
  }
  return whole;
}

// The body of an old message is its key and value. If it is compressed, it is the value alone: more messages.
void read_message_header(Batch& message) {
  Cursor in(message.bytes.substr(format::kMagicAt + 1));
  set_attributes(message, in.fixed<std::uint8_t>());
  if (message.magic > 0) message.base_timestamp = message.max_timestamp = in.fixed<std::int64_t>();
  message.record_count = 1;
  message.body = {in.position(), in.left()};
  if (message.codec == Codec::kNone) return;
  in.nullable(in.fixed<std::int32_t>());
  message.body = in.bytes(in.fixed<std::int32_t>());
}

Record read_message(const Batch& message) {
  Cursor in(message.body);
  const NullableBytes key = in.nullable(in.fixed<std::int32_t>());
  return {key, in.nullable(in.fixed<std::int32_t>()), message.base_timestamp, message.base_offset};
}

void read_messages(const Batch& wrapper, std::string_view body, std::int64_t from, std::vector<Record>& out) {
  if (wrapper.codec == Codec::kNone) {
    if (wrapper.base_offset >= from) out.push_back(read_message(wrapper));
    return;
  }
  std::vector<Record> inner;
  while (const std::optional<Batch> message = take_batch(body)) {
    if (message->magic != wrapper.magic || message->codec != Codec::kNone) fail("it holds a message of another kind");
    if (!inner.empty() && message->base_offset <= inner.back().offset) fail("its offsets are out of order");
    inner.push_back(read_message(*message));
  }
  if (inner.empty() || !body.empty()) fail("a message in it is cut short");
  // With magic 1 the offsets inside are relative, and the wrapper has that of the last.
  const std::int64_t base = wrapper.last_offset - inner.back().offset;
  for (Record& record : inner) {
    record.offset += base;
    if (wrapper.log_append_time) record.timestamp = wrapper.max_timestamp;
    if (record.offset >= from) out.push_back(record);
  }
}

// With magic 0, Kafka took an lz4 frame's header checksum over the wrong bytes (KIP-57).
bool has_faulty_lz4_header(const Batch& batch) { return batch.magic == 0 && batch.codec == Codec::kLz4; }

std::string with_mended_lz4_header(std::string_view frame) {
  constexpr std::size_t kFlagsAt = 4;
  constexpr unsigned kHasContentSize = 0x08;
  std::string mended(frame);
  if (frame.size() <= kFlagsAt) return mended;
  const std::size_t length = (static_cast<std::uint8_t>(frame[kFlagsAt]) & kHasContentSize) != 0 ? 10 : 2;
  if (frame.size() > kFlagsAt + length) {
    mended[kFlagsAt + length] = static_cast<char>(XXH32(&frame[kFlagsAt], length, 0) >> 8U);
  }
  return mended;
}

}  // namespace

std::optional<Batch> take_batch(std::string_view& bytes) {
  if (bytes.size() <= format::kMagicAt) return std::nullopt;
  const auto length = header_field<std::int32_t>(bytes, format::kLengthAt);
  if (length <= static_cast<std::int32_t>(format::kMagicAt - format::kLeaderEpochAt)) fail("its length is too small");
  const std::size_t size = format::kLeaderEpochAt + static_cast<std::size_t>(length);
  if (bytes.size() < size) return std::nullopt;

  Batch batch;
  batch.bytes = bytes.substr(0, size);
  batch.magic = header_field<std::int8_t>(bytes, format::kMagicAt);
  batch.base_offset = batch.last_offset = header_field<std::int64_t>(bytes, format::kBaseOffsetAt);
  if (batch.base_offset < 0 || batch.base_offset > kMaxOffset) fail("its offset is out of range");
  if (batch.magic == format::kMagic) {
    read_batch_header(batch);
  } else if (batch.magic == 0 || batch.magic == 1) {
    read_message_header(batch);
  } else {
    fail(fmt::format("its format, magic {}, is unknown", batch.magic));
  }
  bytes.remove_prefix(size);
  return batch;
}

void check_crc(const Batch& batch) {
  const bool is_batch = batch.magic == format::kMagic;
  const std::string_view message = batch.bytes.substr(format::kMagicAt);
  const auto stored = header_field<std::uint32_t>(batch.bytes, is_batch ? format::kCrcAt : kMessageCrcAt);
  const auto computed =
      is_batch ? format::checksum(batch.bytes)
               : static_cast<std::uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(message.data()), message.size()));
  if (stored == computed) return;
  fail(fmt::format("the batch at offset {} failed its CRC check ({:#010x} is stored, and {:#010x} computed)",
                   batch.base_offset, stored, computed));
}

void expand_body(const Batch& batch, Decompressor& decompressor, ByteBuffer& out, std::size_t limit) {
  if (has_faulty_lz4_header(batch)) {
    decompressor.expand(batch.codec, with_mended_lz4_header(batch.body), out, limit);
  } else {
    decompressor.expand(batch.codec, batch.body, out, limit);
  }
}

bool try_expand_body(const Batch& batch, Decompressor& decompressor, ByteBuffer& out, std::size_t limit) {
  if (!has_faulty_lz4_header(batch)) return decompressor.try_expand(batch.codec, batch.body, out, limit);
  return decompressor.try_expand(batch.codec, with_mended_lz4_header(batch.body), out, limit);
}

void read_records(const Batch& batch, std::string_view body, std::int64_t from, std::vector<Record>& out) {
  if (batch.magic != format::kMagic) return read_messages(batch, body, from, out);
  std::int64_t last_delta = -1;
  if (read_whole_records(batch, body, from, last_delta, out) != batch.record_count) fail(kMiscounted);
}

BatchStream::BatchStream(const Batch& batch, std::int64_t from) : batch_(batch), from_(from) {
  decompressor_.start(batch.codec, batch.body);
}

bool BatchStream::next(ByteBuffer& piece, std::size_t bytes, std::vector<Record>& out) {
  piece.clear();
  if (batch_.magic != format::kMagic) {
    expand_body(batch_, decompressor_, piece);
    read_records(batch_, piece.view(), from_, out);
    return false;
  }
  piece.append(started_.view());
  std::size_t whole = 0;
  for (std::size_t wanted = std::max(bytes, kLongestVarint); whole == 0 && has_more_; wanted += wanted / 2) {
    if (piece.size() > kMaxExpandedBytes) fail(fmt::format("a record has more than {} bytes", kMaxExpandedBytes));
    while (has_more_ && piece.size() < wanted) has_more_ = decompressor_.expand_next(piece, wanted - piece.size());
    whole = whole_records_bytes(piece.view());
  }
  if (!has_more_) whole = piece.size();
  started_.clear();
  started_.append(piece.view().substr(whole));
  piece.truncate(whole);
  records_read_ += read_whole_records(batch_, piece.view(), from_, last_delta_, out);
  if (has_more_ ? records_read_ > batch_.record_count : records_read_ != batch_.record_count) fail(kMiscounted);
  return has_more_;
}

void read_record_headers(const Record& record, std::vector<HeaderView>& out) {
  out.clear();
  if (record.origin == nullptr) return;
  // `read_records` has checked the record's length, and all up to its headers.
  Cursor prefix({static_cast<const char*>(record.origin), kLongestVarint});
  const auto length = static_cast<std::size_t>(prefix.varint());
  Cursor in({prefix.position(), length});
  in.bytes(1);
  in.varint();
  in.varint();
  in.field();
  in.field();
  for (std::int64_t left = in.varint(); left > 0; --left) {
    const std::string_view name = in.bytes(in.varint());
    out.push_back({name, in.field()});
  }
}

bool is_abort_marker(const Batch& batch) {
  if (!batch.control || batch.record_count == 0) return false;  // Compaction may leave it empty.
  if (batch.codec != Codec::kNone) fail("its marker is compressed");
  std::vector<Record> records;
  read_records(batch, batch.body, 0, records);
  Cursor key(records.front().key.value_or(""));
  key.fixed<std::int16_t>();  // The version.
  return key.fixed<std::int16_t>() == 0;
}

}  // namespace millrace::kafka::wire
