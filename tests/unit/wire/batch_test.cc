#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/bytes.h"
#include "common/kafka/wire/batch_builder.h"
#include "common/kafka/wire/batch_format.h"
#include "common/kafka/wire/batch_reader.h"
#include "common/kafka/wire/codec.h"

namespace millrace::kafka::wire {
namespace {

using std::string_literals::operator""s;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::size_t kAnySize = std::numeric_limits<std::int32_t>::max();

struct Owned {
  std::optional<std::string> key;
  std::optional<std::string> value;
  Millis timestamp = 0;
  std::vector<std::pair<std::string, std::optional<std::string>>> headers;
  bool operator==(const Owned&) const = default;
};

Owned own(const Record& record) {
  const auto copy = [](NullableBytes bytes) { return bytes ? std::optional<std::string>(*bytes) : std::nullopt; };
  Owned owned{copy(record.key), copy(record.value), record.timestamp};
  std::vector<HeaderView> headers;
  read_record_headers(record, headers);
  for (const HeaderView& header : headers) owned.headers.emplace_back(header.name, copy(header.value));
  return owned;
}

std::string build(const std::vector<Owned>& records, Codec codec) {
  BatchBuilder builder;
  for (const Owned& record : records) {
    std::vector<HeaderView> headers;
    for (const auto& [name, value] : record.headers) headers.push_back({name, value});
    EXPECT_TRUE(builder.append(record.key, record.value, record.timestamp, headers, kAnySize));
  }
  Compressor compressor(codec);
  ByteBuffer scratch;
  ByteBuffer batch = builder.finish(compressor, scratch);
  stamp_batch(batch.span(), {7, 1}, 0, true);
  return std::string(batch.view());
}

std::vector<Owned> read(std::string_view bytes, std::int64_t from = 0) {
  const Batch batch = take_batch(bytes).value();
  Decompressor decompressor;
  ByteBuffer body;
  expand_body(batch, decompressor, body);
  std::vector<Record> records;
  read_records(batch, body.view(), from, records);
  std::vector<Owned> owned;
  for (const Record& record : records) owned.push_back(own(record));
  return owned;
}

std::vector<Owned> varied_records() {
  std::vector<Owned> records{{std::nullopt, std::nullopt, 5},
                             {"", "", 0, {{"", std::nullopt}, {"twice", ""}, {"twice", "v"}}},
                             {"k", std::string(200'000, 'x'), std::numeric_limits<Millis>::max()}};
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) records.push_back({std::to_string(random()), std::string(random() % 200, 'y'), i});
  return records;
}

class EachCodec : public testing::TestWithParam<Codec> {};
INSTANTIATE_TEST_SUITE_P(Batch, EachCodec,
                         testing::Values(Codec::kNone, Codec::kGzip, Codec::kSnappy, Codec::kLz4, Codec::kZstd));

TEST_P(EachCodec, ReadsBackWhatWasBuilt) {
  const std::vector<Owned> records = varied_records();
  const std::string bytes = build(records, GetParam());
  std::string_view rest = bytes;
  const Batch batch = take_batch(rest).value();
  check_crc(batch);
  EXPECT_EQ(batch.codec, GetParam());
  EXPECT_TRUE(batch.transactional);
  EXPECT_EQ(batch.last_offset, 2002);
  EXPECT_EQ(batch.max_timestamp, std::numeric_limits<Millis>::max());
  EXPECT_TRUE(read(bytes) == records);
  EXPECT_TRUE(read(bytes, 2002) == std::vector{records.back()});
}

TEST_P(EachCodec, ReadsInPiecesOfWholeRecords) {
  const std::vector<Owned> records = varied_records();
  const std::string bytes = build(records, GetParam());
  std::string_view rest = bytes;
  BatchStream stream(take_batch(rest).value(), 1);
  std::vector<Owned> seen{records.front()};
  int pieces = 0;
  for (bool more = true; more; ++pieces) {
    ByteBuffer piece;
    std::vector<Record> views;
    more = stream.next(piece, 5000, views);
    for (const Record& view : views) seen.push_back(own(view));
  }
  EXPECT_TRUE(seen == records);
  EXPECT_GT(pieces, GetParam() == Codec::kSnappy ? 0 : 20);  // librdkafka's snappy and ours are one block.
}

TEST_P(EachCodec, StopsAtTheLimitAndGoesOnWithOtherBytes) {
  const std::string text(300'000, 'z');
  ByteBuffer packed;
  Compressor(GetParam()).compress(text, packed);
  Decompressor decompressor;
  ByteBuffer out;
  out.append("kept");
  EXPECT_FALSE(decompressor.try_expand(GetParam(), packed.view(), out, text.size() - 1));
  EXPECT_THAT([&] { decompressor.expand(GetParam(), packed.view(), out, 1000); },
              ThrowsMessage<Error>(HasSubstr("more than 1000 bytes")));
  if (GetParam() != Codec::kNone) {
    EXPECT_THROW(decompressor.expand(GetParam(), packed.view().substr(0, packed.size() - 1), out), Error);
  }
  decompressor.expand(GetParam(), packed.view(), out, text.size());
  EXPECT_TRUE(out.view() == "kept" + text);
}

TEST(Batch, ReadsSnappyInJavasFraming) {
  std::string framed = "\x82SNAPPY\0\0\0\0\1\0\0\0\1"s;
  for (const char* text : {"first ", "second"}) {
    ByteBuffer block;
    Compressor(Codec::kSnappy).compress(text, block);
    append_big_endian(framed, static_cast<std::int32_t>(block.size()));
    framed += block.view();
  }
  ByteBuffer out;
  Decompressor().expand(Codec::kSnappy, framed + framed, out);
  EXPECT_EQ(out.view(), "first secondfirst second");
}

TEST(Batch, HasCastagnolisChecksum) {
  EXPECT_EQ(batch_format::checksum(std::string(batch_format::kAttributesAt, '-') + "123456789"), 0xE3069283);
}

TEST(Batch, AnyFlippedBitFailsTheChecksum) {
  const std::string whole = build({{"key", "value", 1}}, Codec::kNone);
  for (std::size_t at = batch_format::kCrcAt; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ 0x10);
    std::string_view rest = damaged;
    EXPECT_THROW(check_crc(take_batch(rest).value()), Error) << at;
  }
}

TEST(Batch, OneThatIsCutShortIsLeftForTheNextFetch) {
  const std::string whole = build({{"key", "value", 1}}, Codec::kNone);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    std::string_view rest = std::string_view(whole).substr(0, size);
    EXPECT_FALSE(take_batch(rest)) << size;
  }
}

TEST(Batch, RefusesAWrongCountOfRecords) {
  for (const int count : {1, 3}) {
    std::string bytes = build({{"a", "1", 1}, {"b", "2", 1}}, Codec::kNone);
    bytes[batch_format::kHeaderBytes - 1] = static_cast<char>(count);
    EXPECT_THROW(read(bytes), Error) << count;
  }
}

TEST(Batch, GivesEveryRecordTheTimeOfAppendingIfTheBrokerSetIt) {
  std::string bytes = build({{"a", "1", 10}, {"b", "2", 30}}, Codec::kNone);
  bytes[batch_format::kAttributesAt + 1] = batch_format::kLogAppendTimeBit;
  EXPECT_EQ(read(bytes).front().timestamp, 30);
}

TEST(Batch, TellsAnAbortFromACommit) {
  for (const char kind : {'\0', '\1'}) {
    std::string bytes = build({{"\0\0\0"s + kind, "", 1}}, Codec::kNone);
    bytes[batch_format::kAttributesAt + 1] = batch_format::kControlBit;
    std::string_view rest = bytes;
    EXPECT_EQ(is_abort_marker(take_batch(rest).value()), kind == '\0');
  }
}

TEST(Batch, NeverPassesItsLimitEvenIfCompressionGrowsIt) {
  BatchBuilder builder;
  ASSERT_TRUE(builder.append("k", "v", 1, {}, kAnySize));
  const std::size_t size = builder.size();
  EXPECT_FALSE(builder.append("k", "v", 1, {}, size + 8));
  Compressor compressor(Codec::kGzip);
  ByteBuffer scratch;
  EXPECT_EQ(builder.finish(compressor, scratch).size(), size);
}

TEST(Batch, SequencesWrap) { EXPECT_EQ(sequence_after(std::numeric_limits<std::int32_t>::max() - 1, 5), 3); }

// As before Kafka 0.11, with no valid checksum.
std::string old_message(std::int8_t magic, std::int64_t offset, Codec codec, std::string_view value) {
  std::string rest{'\0', '\0', '\0', '\0', static_cast<char>(magic), static_cast<char>(codec)};
  if (magic == 1) append_big_endian<std::int64_t>(rest, 77);
  append_big_endian<std::int32_t>(rest, -1);
  append_big_endian(rest, static_cast<std::int32_t>(value.size()));
  std::string message;
  append_big_endian(message, offset);
  append_big_endian(message, static_cast<std::int32_t>(rest.size() + value.size()));
  return message + rest + std::string(value);
}

TEST(Batch, ReadsOldMessages) {
  EXPECT_TRUE((read(old_message(0, 4, Codec::kNone, "v")) == std::vector<Owned>{{std::nullopt, "v", -1}}));
  for (const std::int8_t magic : {std::int8_t{0}, std::int8_t{1}}) {
    const std::int64_t first = magic == 0 ? 40 : 0;
    ByteBuffer packed;
    Compressor(Codec::kLz4)
        .compress(old_message(magic, first, Codec::kNone, "a") + old_message(magic, first + 2, Codec::kNone, "b"),
                  packed);
    if (magic == 0) ++packed.data()[6];  // Its header's checksum was wrong.
    const std::string wrapper = old_message(magic, 42, Codec::kLz4, packed.view());
    EXPECT_EQ(read(wrapper, 40).size(), 2U);
    EXPECT_TRUE((read(wrapper, 41) == std::vector<Owned>{{std::nullopt, "b", magic == 0 ? -1 : 77}}));
  }
}

}  // namespace
}  // namespace millrace::kafka::wire
