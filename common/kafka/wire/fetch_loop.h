#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/clock.h"
#include "common/kafka/wire/client.h"
#include "common/kafka/wire/committed_batches.h"
#include "common/kafka/wire/fetch_session.h"
#include "common/kafka/wire/fetch_sizes.h"
#include "common/kafka/wire/inbox.h"

namespace millrace::kafka::wire {

struct FetchSettings {
  // Throws std::invalid_argument.
  explicit FetchSettings(const Config& config);

  FetchSizes sizes;
  std::int32_t wait_ms;
  std::int32_t min_bytes;
  bool check_crcs;
  std::string rack;
};

// Keeps a source's inboxes filled, on its client's thread. The next fetch goes out as soon as a response has shown
// where it begins, whatever the reader is doing.
//
// Each broker has two connections. Partitions that have been read to their end share a long poll on one. The rest are
// fetched on the other, where nothing waits for records, so idle partitions never hold up a backlog or a new fetcher.
class FetchLoop {
 public:
  FetchLoop(const FetchSettings& settings, FetchLevels& levels, Client& client)
      : settings_(settings), levels_(levels), client_(client) {}

  // A partition may have one feed at a time.
  void add(std::shared_ptr<Feed> feed, std::int64_t offset);
  void remove(const Partition& partition);

  void follow_metadata();

  // Sends the fetches that are due, once the calls that are under way have been made.
  void plan_soon(Millis delay_ms = 0);

 private:
  enum class Standing : std::uint8_t { kUnknown, kBehind, kAtEnd };
  enum class Lane : std::uint8_t { kBacklog, kLongPoll };

  struct Cursor {
    [[nodiscard]] NodeId node() const { return replica >= 0 ? replica : leader.leader; }

    std::shared_ptr<Feed> feed;
    std::int64_t offset = 0;
    Standing standing = Standing::kUnknown;
    std::size_t next_batch_bytes = 0;
    bool failed = false;

    Uuid topic_id{};
    PartitionMetadata leader;
    std::optional<Millis> missing_since;
    std::int32_t last_epoch = -1;       // Of the batch before `offset`.
    std::int32_t confirmed_epoch = -1;  // Under which the leader's log is known to reach `offset`.
    NodeId replica = -1;                // A follower that the leader has named.
    Millis replica_until = 0;

    std::uint64_t request = 0;  // The number of the one whose answer counts, or 0.
    bool is_probed = false;     // That one only stands in for the long poll, which was under way without it.
    Millis probe_at = 0;
    Millis retry_at = 0;
  };
  using Cursors = std::list<Cursor>;

  struct Broker {
    int backlog_fetches = 0;
    bool is_polled = false;
    Millis throttled_until = 0;
    FetchSession session;
  };

  // A request in the making.
  struct Draft {
    std::vector<std::pair<Cursor*, std::size_t>> cursors;  // With the bytes to ask for.
    std::size_t bytes = 0;
    std::size_t backlog_bytes = 0;
    bool is_due = false;
  };

  struct Sent {
    Route route;
    std::uint64_t number = 0;
    std::size_t reserved_bytes = 0;
  };

  void plan();
  // The lane that it could be fetched on now.
  std::optional<Lane> lane_for(Cursor& cursor, Millis now);
  void send(Route route, const Draft& draft, std::size_t most_bytes);
  void take_response(const Sent& sent, const Reply& reply);
  // Returns whether the cursor has moved, or has learnt what it takes to.
  bool take_partition(Cursor& cursor, const FetchedPartition& fetched);
  void hand_over(const Cursor& cursor, const CommittedBatches& found, bool reaches_end);
  void take_error(Cursor& cursor, ErrorCode error);

  void follow_metadata(Cursor& cursor, Millis now);
  void confirm_offset(Cursor& cursor);
  void take_epoch_end(Cursor& cursor, const Reply& reply);
  void retry_later(Cursor& cursor);
  static void fail(Cursor& cursor, ErrorCode error, std::string_view detail = {});
  // Null if its answer no longer counts.
  Cursor* awaiting(const Partition& partition, std::uint64_t request);

  const FetchSettings& settings_;
  FetchLevels& levels_;
  Client& client_;
  Cursors cursors_;  // The one that has gone longest without records is first.
  std::map<Partition, Cursors::iterator> by_partition_;
  std::map<NodeId, Broker> brokers_;
  std::uint64_t requests_ = 0;
  std::size_t reserved_bytes_ = 0;  // For the backlog fetches under way.
  std::optional<Millis> plan_at_;
  Millis leaders_only_until_ = 0;
};

}  // namespace millrace::kafka::wire
