#include "common/kafka/wire/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/guarded.h"
#include "common/kafka/wire/chunk_reader.h"
#include "common/kafka/wire/client.h"
#include "common/kafka/wire/fetch_loop.h"
#include "common/kafka/wire/greeting.h"
#include "common/kafka/wire/inbox.h"

namespace millrace::kafka::wire {
namespace {

// `take` stops early where records are larger than this.
constexpr std::size_t kUsualRecordBytes = 512;

class BatchQueue;

class BatchSource final : public Source {
 public:
  explicit BatchSource(const Config& config)
      : settings_(config),
        client_(config, "fetch",
                {.on_metadata = [this] { loop_.follow_metadata(); },
                 .on_failure =
                     [this](const Error& error) {
                       if (const auto failure = failure_.lock(); !*failure) *failure = error;
                     }}) {}

  void look_up(const std::string& topic, Millis timeout_ms) override {
    client_.look_up(topic, timeout_ms);
    if (client_.common_version(kFetchApi) < 0) throw Error(kTooOld, "fetch", why_too_old(kFetchApi));
  }

  std::unique_ptr<FetchQueue> make_queue(Wakeup& wakeup) override;
  FetchUsage usage() override;
  void limit(const FetchLimits& /*limits*/) override {}

 private:
  friend class BatchQueue;

  [[nodiscard]] bool has_room_to_unpack() const { return unpacker_.bytes < settings_.sizes.unpacked; }

  void offer_room() {
    if (levels_.waits_for_room.exchange(false)) client_.post([this] { loop_.plan_soon(); });
  }

  const FetchSettings settings_;
  FetchLevels levels_;
  Guarded<std::optional<Error>> failure_;

  // The reader's alone. A turn ends with `usage`.
  Unpacker unpacker_;
  std::deque<const BatchQueue*> line_;  // Those that wait for room to unpack.
  std::uint64_t turn_ = 1;
  bool looked_ = false;
  bool taken_ = false;

  FetchLoop loop_{settings_, levels_, client_};  // The client's thread's.
  Client client_;
};

class BatchQueue final : public FetchQueue {
 public:
  BatchQueue(BatchSource& source, Wakeup& wakeup)
      : source_(source), wakeup_(wakeup), inbox_(std::make_shared<Inbox>(source.levels_, wakeup)) {}
  ~BatchQueue() override { std::erase(source_.line_, this); }
  BatchQueue(const BatchQueue&) = delete;
  BatchQueue& operator=(const BatchQueue&) = delete;

  std::unique_ptr<Fetcher> fetch(const Partition& partition, std::int64_t offset) override {
    return std::make_unique<BatchFetcher>(*this, partition, offset);
  }

  void take(std::size_t most, RecordBatches& out) override {
    if (fetchers_.empty()) return;
    source_.looked_ = true;
    std::size_t records = 0;
    std::size_t bytes = 0;
    while (records < most && bytes / kUsualRecordBytes < most && (records == 0 || source_.has_room_to_unpack()) &&
           (open_ || open_next(records == 0))) {
      ChunkReader::Piece piece = read_piece(most - records);
      records += std::max<std::size_t>(piece.batch->records().size(), 1);
      bytes += piece.bytes;
      out.push_back(std::move(piece.batch));
    }
    if (records == 0) return;
    record_bytes_ = (bytes / records) + 1;
    last_weight_ = bytes + (open_ ? open_->weight() : 0);
    source_.taken_ = true;
    taken_in_turn_ = source_.turn_;
    turn_ = Turn::kNone;
  }

  [[nodiscard]] std::size_t length() const override {
    if (fetchers_.empty()) return 0;
    const std::size_t waiting = inbox_->length() + (open_ ? open_->length() : 0) + (failure_ ? 1 : 0);
    if (waiting > 0 && may_unpack()) return waiting;
    source_.looked_ = true;
    if (waiting > 0 && !std::exchange(in_line_, true)) {
      const bool lost_turn = std::exchange(turn_, Turn::kNone) != Turn::kNone;
      source_.line_.insert(lost_turn ? source_.line_.begin() : source_.line_.end(), this);
      wakeup_.signal();
    }
    return 0;
  }

  [[nodiscard]] std::size_t record_bytes() const override { return record_bytes_; }
  Weight weigh() override { return {inbox_->bytes() + (open_ ? open_->weight() : 0)}; }
  [[nodiscard]] bool weighs_exactly() const override { return true; }

  // Returns the memory that it is likely to take.
  std::size_t give_turn(bool even_without_room) const {
    in_line_ = false;
    turn_ = even_without_room ? Turn::kAtAnyRate : Turn::kWhileThereIsRoom;
    return last_weight_;
  }
  void wake_reader() const { wakeup_.signal(); }

 private:
  // Turns are given by what each queue took last, and a burst may unpack to far more than that.
  enum class Turn : std::uint8_t { kNone, kWhileThereIsRoom, kAtAnyRate };

  class BatchFetcher final : public Fetcher {
   public:
    BatchFetcher(BatchQueue& queue, const Partition& partition, std::int64_t offset)
        : queue_(queue), feed_(std::make_shared<Feed>(partition, queue.inbox_)) {
      queue_.fetchers_.push_back(this);
      queue_.start(feed_, offset);
    }
    ~BatchFetcher() override { queue_.stop(*this); }
    BatchFetcher(const BatchFetcher&) = delete;
    BatchFetcher& operator=(const BatchFetcher&) = delete;

    [[nodiscard]] std::int64_t position() const override { return position_; }
    [[nodiscard]] std::int64_t high_watermark() const override { return feed_->high_watermark; }

    [[nodiscard]] Feed& feed() const { return *feed_; }
    void move_to(std::int64_t position) { position_ = position; }

   private:
    BatchQueue& queue_;
    std::shared_ptr<Feed> feed_;
    std::int64_t position_ = -1;
  };

  [[nodiscard]] bool may_unpack() const {
    if (open_ || turn_ == Turn::kAtAnyRate || taken_in_turn_ == source_.turn_) return true;
    return (turn_ == Turn::kWhileThereIsRoom || source_.line_.empty()) && source_.has_room_to_unpack();
  }

  void start(const std::shared_ptr<Feed>& feed, std::int64_t offset) {
    source_.client_.post([&loop = source_.loop_, feed, offset] { loop.add(feed, offset); });
  }

  void stop(const BatchFetcher& fetcher) {
    inbox_->close(fetcher.feed());
    std::erase(fetchers_, &fetcher);
    if (reading_ == &fetcher) {
      open_.reset();
      failure_.reset();
    }
    source_.client_.post([&loop = source_.loop_, partition = fetcher.feed().partition] { loop.remove(partition); });
  }

  // A failure waits until the records before it have been handed over.
  bool open_next(bool may_fail) {
    std::optional<Chunk> chunk = failure_ ? std::nullopt : inbox_->pop();
    if (chunk) {
      reading_ = *std::ranges::find(fetchers_, chunk->feed, [](const auto* each) { return &each->feed(); });
      const std::size_t held = chunk->feed->held_bytes;
      const std::size_t mark = source_.levels_.low_mark;
      if (held == 0 || (held <= mark && held + chunk->weight() > mark)) source_.offer_room();
      failure_ = std::move(chunk->failure);
    }
    if (failure_ && may_fail) throw *std::exchange(failure_, std::nullopt);
    if (!chunk || failure_) return false;
    open_.emplace(std::move(*chunk), reading_, source_.unpacker_);
    return true;
  }

  ChunkReader::Piece read_piece(std::size_t most) {
    try {
      ChunkReader::Piece piece = open_->next(most);
      reading_->move_to(piece.batch->next_offset());
      if (open_->done()) open_.reset();
      return piece;
    } catch (const Error& error) {
      open_.reset();
      inbox_->close(reading_->feed());
      throw read_error(reading_->feed().partition, error.code(), error.what());
    }
  }

  BatchSource& source_;
  Wakeup& wakeup_;
  std::shared_ptr<Inbox> inbox_;
  std::vector<BatchFetcher*> fetchers_;
  BatchFetcher* reading_ = nullptr;  // Whose are the next two.
  std::optional<ChunkReader> open_;
  std::optional<Error> failure_;
  std::size_t record_bytes_ = kUsualRecordBytes;
  std::size_t last_weight_ = 2 * ChunkReader::kPieceBytes;
  std::uint64_t taken_in_turn_ = 0;
  // Asking is how a queue joins the line.
  mutable bool in_line_ = false;
  mutable Turn turn_ = Turn::kNone;
};

std::unique_ptr<FetchQueue> BatchSource::make_queue(Wakeup& wakeup) {
  return std::make_unique<BatchQueue>(*this, wakeup);
}

FetchUsage BatchSource::usage() {
  if (const std::optional<Error> failure = *failure_.lock()) throw Error(*failure);
  const FetchUsage usage{.waiting_bytes = levels_.packed_bytes, .taken = taken_};
  bool stalled = looked_ && !taken_;
  // What has been fetched comes before fetching more.
  const bool starved = stalled && line_.empty();
  if (levels_.starved.exchange(starved) != starved && starved) offer_room();
  // The line moves as the reader's turns end. One that asks for nothing must be left to sleep.
  if (!line_.empty() && (looked_ || taken_ || has_room_to_unpack())) line_.front()->wake_reader();
  for (std::size_t bytes = unpacker_.bytes; !line_.empty() && (stalled || bytes < settings_.sizes.unpacked);
       line_.pop_front()) {
    bytes += line_.front()->give_turn(std::exchange(stalled, false));
  }
  looked_ = taken_ = false;
  ++turn_;
  return usage;
}

}  // namespace

std::unique_ptr<Source> make_source(const Config& config) { return std::make_unique<BatchSource>(config); }

Error read_error(const Partition& partition, ErrorCode code, std::string_view detail) {
  return {code, fmt::format("read topic {} partition {}", partition.topic, partition.index), detail};
}

}  // namespace millrace::kafka::wire
