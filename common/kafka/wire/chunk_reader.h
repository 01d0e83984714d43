#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "common/kafka/record_batch.h"
#include "common/kafka/wire/batch_reader.h"
#include "common/kafka/wire/inbox.h"

namespace millrace::kafka::wire {

// What all the chunk readers of one thread share. It must outlive them, and what they give.
struct Unpacker {
  Decompressor decompressor;
  ByteBuffer scratch;
  std::size_t bytes = 0;  // The memory of the chunks that are being read, and of the pieces that are alive.
};

// Unpacks a chunk piece by piece, so that records are read while they are in the processor's cache, and no batch takes
// more memory than a piece however well it was compressed.
class ChunkReader {
 public:
  static constexpr std::size_t kPieceBytes = std::size_t{128} << 10U;

  ChunkReader(Chunk chunk, const Fetcher* fetcher, Unpacker& unpacker);
  ~ChunkReader();
  ChunkReader(const ChunkReader&) = delete;
  ChunkReader& operator=(const ChunkReader&) = delete;

  struct Piece {
    std::unique_ptr<RecordBatch> batch;
    std::size_t bytes = 0;  // The memory that it keeps, beyond this reader's.
  };
  // Whole batches with about `most` records, or about kPieceBytes of a large one. Throws Error for a damaged batch.
  Piece next(std::size_t most);

  [[nodiscard]] bool done() const { return done_; }
  [[nodiscard]] std::size_t length() const { return std::max<std::size_t>(records_left_, 1); }
  [[nodiscard]] std::size_t weight() const { return chunk_bytes_ + stream_bytes_; }

 private:
  class Packed;
  class Unpacked;

  void read_whole_batches(std::size_t most, Unpacked& piece);
  void read_from_stream(Unpacked& piece);
  void weigh_stream(std::size_t bytes);

  const Fetcher* fetcher_;
  Unpacker& unpacker_;
  std::size_t chunk_bytes_;
  std::size_t records_left_;
  std::int64_t offset_;
  std::int64_t next_offset_;
  bool reaches_end_;
  std::shared_ptr<Packed> packed_;
  std::string_view rest_;
  bool done_ = false;

  std::optional<BatchStream> stream_;
  Codec stream_codec_ = Codec::kNone;
  std::size_t piece_records_ = 0;  // In the last.
  std::size_t streamed_bytes_ = 0;
  std::size_t stream_bytes_ = 0;
};

}  // namespace millrace::kafka::wire
