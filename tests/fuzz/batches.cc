// An input is a fetched partition: record batches or old messages, in any codec. Checksums are looked at but not
// heeded, or the fuzzer would get no further. It is also taken as a record to build a batch of.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "common/kafka/wire/batch_builder.h"
#include "common/kafka/wire/batch_reader.h"
#include "common/kafka/wire/codec.h"
#include "common/kafka/wire/committed_batches.h"
#include "tests/fuzz/target.h"

namespace millrace::fuzz {
namespace {

namespace wire = kafka::wire;

constexpr std::size_t kMostExpandedBytes = std::size_t{1} << 20U;

using Seen = std::vector<std::tuple<std::int64_t, Millis, std::string, std::string>>;

void look_at(const std::vector<kafka::Record>& records, Seen& seen) {
  std::vector<HeaderView> headers;
  for (const kafka::Record& record : records) {
    require(seen.empty() || std::get<0>(seen.back()) < record.offset, "a batch's offsets rise");
    std::string rest(record.value.value_or("null"));
    if (accepts<kafka::Error>([&] { wire::read_record_headers(record, headers); })) {
      for (const HeaderView& header : headers) rest.append(header.name).append(header.value.value_or("null"));
    }
    seen.emplace_back(record.offset, record.timestamp, record.key.value_or("null"), rest);
  }
}

std::optional<Seen> read_whole(const wire::Batch& batch) {
  static wire::Decompressor decompressor;  // Kept, as a source's is, so what a bad batch leaves behind shows.
  wire::ByteBuffer body;
  std::vector<kafka::Record> records;
  if (!accepts<kafka::Error>([&] {
        wire::expand_body(batch, decompressor, body, kMostExpandedBytes);
        wire::read_records(batch, body.view(), 0, records);
      })) {
    return std::nullopt;
  }
  require(body.size() <= kMostExpandedBytes, "a batch keeps to its limit");
  Seen seen;
  look_at(records, seen);
  return seen;
}

Seen read_in_pieces(const wire::Batch& batch) {
  wire::BatchStream stream(batch, 0);
  Seen seen;
  for (bool more = true; more;) {
    wire::ByteBuffer piece;
    std::vector<kafka::Record> records;
    more = stream.next(piece, 64, records);
    look_at(records, seen);
  }
  return seen;
}

void read_as_batches(std::string_view input) {
  std::optional<wire::Batch> batch;
  while (accepts<kafka::Error>([&] { batch = wire::take_batch(input); }) && batch) {
    accepts<kafka::Error>([&] { wire::check_crc(*batch); });
    accepts<kafka::Error>([&] { wire::is_abort_marker(*batch); });
    const std::optional<Seen> whole = read_whole(*batch);
    Seen pieces;
    // Only the limit keeps a small input from taking long.
    if (!whole && batch->codec != wire::Codec::kNone) continue;
    const bool is_read = accepts<kafka::Error>([&] { pieces = read_in_pieces(*batch); });
    // zstd takes a frame with a huge window only when it has room for all of it at once.
    if (!is_read && batch->codec == wire::Codec::kZstd) continue;
    require(whole ? is_read && pieces == *whole : !is_read, "a batch reads the same whole and in pieces");
  }
}

void read_as_committed(std::string_view input) {
  const kafka::wire::FetchedPartition fetched{.aborted = {{1, 0}, {2, 3}}, .batches = input};
  require(wire::committed_batches(fetched, 1, false).next_offset >= 1, "a reader never goes back");
}

void build_and_read(std::string_view input) {
  wire::BatchBuilder builder;
  const std::vector<HeaderView> headers{{input.substr(0, 3), input.substr(input.size() / 2)}};
  require(builder.append(input.substr(0, 8), input, std::ssize(input), headers, kMostExpandedBytes), "a record fits");
  wire::Compressor compressor(static_cast<wire::Codec>(input.size() % 5));
  wire::ByteBuffer scratch;
  wire::ByteBuffer built = builder.finish(compressor, scratch);
  wire::stamp_batch(built.span(), {1, 0}, 0, true);
  std::string_view bytes = built.view();
  const wire::Batch batch = wire::take_batch(bytes).value();
  wire::check_crc(batch);
  const std::string rest = std::string(input).append(headers[0].name).append(*headers[0].value);
  require(read_whole(batch) == Seen{{0, std::ssize(input), std::string(input.substr(0, 8)), rest}},
          "a built batch reads back");
}

}  // namespace
}  // namespace millrace::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fuzz = millrace::fuzz;
  const std::string_view input = fuzz::text_of(data, size);
  fuzz::read_as_batches(input);
  fuzz::read_as_committed(input);
  fuzz::build_and_read(input);
  return 0;
}
