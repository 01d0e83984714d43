#include "common/kafka/wire/chunk_reader.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace millrace::kafka::wire {
namespace {

// A record's view takes several times the memory of a small record.
constexpr std::int32_t kMostWholeRecords = 8192;
// The codecs do not tell their memory. zstd keeps all that it has written, up to a window of at most this.
constexpr std::size_t kZstdWindowBytes = std::size_t{8} << 20U;
constexpr std::size_t kCodecBytes = std::size_t{192} << 10U;

// Counts toward a total for as long as it lives.
class Charge {
 public:
  explicit Charge(std::size_t& total) : total_(total) {}
  ~Charge() { total_ -= bytes_; }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

  void add(std::size_t bytes) {
    bytes_ += bytes;
    total_ += bytes;
  }

 private:
  std::size_t& total_;
  std::size_t bytes_ = 0;
};

}  // namespace

class ChunkReader::Packed {
 public:
  Packed(ByteBuffer batches, std::size_t& total) : batches_(std::move(batches)), charge_(total) {
    charge_.add(batches_.capacity());
  }
  [[nodiscard]] std::string_view view() const { return batches_.view(); }

 private:
  ByteBuffer batches_;
  Charge charge_;
};

class ChunkReader::Unpacked final : public RecordBatch {
 public:
  Unpacked(const Fetcher* fetcher, std::size_t& total) : RecordBatch(fetcher), charge(total) {}

  void read_headers(const Record& record, std::vector<HeaderView>& out) const override {
    read_record_headers(record, out);
  }

  using RecordBatch::next_offset_;
  using RecordBatch::reaches_end_;
  using RecordBatch::records_;

  // The records lie in these two.
  ByteBuffer expanded;
  std::shared_ptr<Packed> packed;
  Charge charge;
};

ChunkReader::ChunkReader(Chunk chunk, const Fetcher* fetcher, Unpacker& unpacker)
    : fetcher_(fetcher),
      unpacker_(unpacker),
      chunk_bytes_(chunk.batches.capacity()),
      records_left_(chunk.records),
      offset_(chunk.from),
      next_offset_(chunk.next_offset),
      reaches_end_(chunk.reaches_end),
      packed_(std::make_shared<Packed>(std::move(chunk.batches), unpacker.bytes)),
      rest_(packed_->view()) {}

ChunkReader::~ChunkReader() { weigh_stream(0); }

ChunkReader::Piece ChunkReader::next(std::size_t most) {
  auto piece = std::make_unique<Unpacked>(fetcher_, unpacker_.bytes);
  if (!stream_) read_whole_batches(most, *piece);
  if (stream_) read_from_stream(*piece);

  const std::vector<Record>& records = piece->records_;
  records_left_ -= std::min(records_left_, records.size());
  if (!records.empty()) offset_ = records.back().offset + 1;
  done_ = rest_.empty() && !stream_;
  piece->next_offset_ = done_ ? next_offset_ : offset_;
  piece->reaches_end_ = done_ && reaches_end_;
  const std::size_t own = sizeof(Unpacked) + piece->expanded.capacity() + (records.capacity() * sizeof(Record));
  piece->charge.add(own);
  const std::size_t bytes = own + (done_ && piece->packed ? chunk_bytes_ : 0);
  return {std::move(piece), bytes};
}

// If the very first is too large for that, it opens a stream.
void ChunkReader::read_whole_batches(std::size_t most, Unpacked& piece) {
  ByteBuffer& scratch = unpacker_.scratch;
  scratch.clear();
  std::vector<std::pair<Batch, std::size_t>> batches;  // With where each ends in `scratch`.
  std::size_t records = 0;
  for (std::string_view after = rest_; records < most && scratch.size() < kPieceBytes; rest_ = after) {
    const std::optional<Batch> batch = take_batch(after);
    if (!batch) break;
    const bool fits =
        batch->record_count <= kMostWholeRecords &&
        (batch->codec == Codec::kNone || (batch->body.size() <= kPieceBytes / 2 &&
                                          try_expand_body(*batch, unpacker_.decompressor, scratch, 2 * kPieceBytes)));
    if (!fits && !batches.empty()) break;
    if (!fits) {
      stream_.emplace(*batch, offset_);
      stream_codec_ = batch->codec;
      streamed_bytes_ = 0;
      rest_ = after;
      return;
    }
    batches.emplace_back(*batch, scratch.size());
    records += static_cast<std::size_t>(batch->record_count);
  }
  // A codec needs room to spare, which a few small records should not keep.
  if (scratch.size() > scratch.capacity() / 2) {
    piece.expanded = std::move(scratch);
    scratch = {};
  } else {
    piece.expanded.append(scratch.view());
  }
  piece.records_.reserve(records);
  std::size_t start = 0;
  for (const auto& [batch, end] : batches) {
    const bool in_place = batch.codec == Codec::kNone;
    if (in_place) piece.packed = packed_;
    read_records(batch, in_place ? batch.body : piece.expanded.view().substr(start, end - start), offset_,
                 piece.records_);
    start = end;
  }
}

void ChunkReader::read_from_stream(Unpacked& piece) {
  piece.records_.reserve(piece_records_ + (piece_records_ / 8));
  const bool has_more = stream_->next(piece.expanded, kPieceBytes, piece.records_);
  piece_records_ = piece.records_.size();
  if (!has_more) {
    stream_.reset();
    return weigh_stream(0);
  }
  streamed_bytes_ += piece.expanded.size();
  // It also holds the start of the next record, which may be as large as these.
  weigh_stream(kCodecBytes + (piece.expanded.capacity() - piece.expanded.size()) +
               (stream_codec_ == Codec::kZstd ? std::min(streamed_bytes_, kZstdWindowBytes) : 0));
}

void ChunkReader::weigh_stream(std::size_t bytes) {
  unpacker_.bytes += bytes;
  unpacker_.bytes -= std::exchange(stream_bytes_, bytes);
}

}  // namespace millrace::kafka::wire
