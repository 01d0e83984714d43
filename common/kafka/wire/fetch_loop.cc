#include "common/kafka/wire/fetch_loop.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "common/base/log.h"
#include "common/kafka/source.h"
#include "common/kafka/wire/leader_errors.h"
#include "common/kafka/wire/settings.h"
#include "common/kafka/wire/source.h"

namespace millrace::kafka::wire {
namespace {

constexpr std::int64_t kDefaultBudgetKiB = 32 << 10;
constexpr std::int32_t kDefaultWaitMs = 500;
constexpr std::int32_t kNoLimit = std::numeric_limits<std::int32_t>::max();
constexpr Millis kFetchTimeoutMs = 60'000;
// With other partitions in each, they hide the round trip to a far broker.
constexpr int kMostBacklogFetches = 3;
// A long poll cannot be interrupted. Until it ends, a partition that has since been read to its end is asked so often.
constexpr Millis kProbeIntervalMs = 10;
constexpr Millis kRetryMs = 50;
// Brokers learn of a new topic at different times.
constexpr Millis kMissingPatienceMs = 5000;
// Then the leader is asked again, which knows whether that follower is still in sync.
constexpr Millis kFollowerLeaseMs = 30'000;

std::size_t size_setting(const Config& config, const char* name, std::int64_t otherwise) {
  return static_cast<std::size_t>(std::max<std::int64_t>(number_setting(config, name, otherwise), 1));
}

std::int32_t to_int32(std::size_t bytes) { return static_cast<std::int32_t>(std::min<std::size_t>(bytes, kNoLimit)); }

}  // namespace

FetchSettings::FetchSettings(const Config& config)
    : sizes(size_setting(config, kFetchBudgetSetting, kDefaultBudgetKiB) << 10U,
            size_setting(config, kFetchBytesSetting, kNoLimit),
            size_setting(config, "max.partition.fetch.bytes", kNoLimit)),
      wait_ms(static_cast<std::int32_t>(number_setting(config, kFetchWaitSetting, kDefaultWaitMs))),
      min_bytes(to_int32(size_setting(config, "fetch.min.bytes", 1))),
      check_crcs(flag_setting(config, "check.crcs", true)),
      rack(text_setting(config, "client.rack")) {}

void FetchLoop::add(std::shared_ptr<Feed> feed, std::int64_t offset) {
  const Partition partition = feed->partition;
  remove(partition);
  const auto cursor = by_partition_[partition] = cursors_.insert(cursors_.begin(), {std::move(feed), offset});
  client_.track(partition.topic);
  // What is known of the topic may be older than the partition, or than the right to read it.
  if (client_.metadata().partition(partition.topic, partition.index).leader < 0) return client_.refresh_metadata();
  follow_metadata(*cursor, steady_clock_ms());
  plan_soon();
}

void FetchLoop::remove(const Partition& partition) {
  const auto found = by_partition_.find(partition);
  if (found == by_partition_.end()) return;
  cursors_.erase(found->second);
  by_partition_.erase(found);
  plan_soon();
}

void FetchLoop::follow_metadata() {
  const Millis now = steady_clock_ms();
  for (Cursor& cursor : cursors_) {
    if (!cursor.failed) follow_metadata(cursor, now);
  }
  plan_soon();
}

void FetchLoop::follow_metadata(Cursor& cursor, Millis now) {
  const Metadata& metadata = client_.metadata();
  const Partition& partition = cursor.feed->partition;
  const auto topic = metadata.topics.find(partition.topic);
  const bool is_listed = topic != metadata.topics.end();
  if (is_listed && topic->second.error == kTopicDenied) return fail(cursor, kTopicDenied);
  if (is_listed && std::cmp_less(partition.index, topic->second.partitions.size())) {
    cursor.missing_since.reset();
    // A topic that was made anew has other epochs. Whether to go on in it is for the reader to decide.
    if (std::exchange(cursor.topic_id, topic->second.id) != topic->second.id) cursor.last_epoch = -1;
  } else if (now - cursor.missing_since.emplace(cursor.missing_since.value_or(now)) >= kMissingPatienceMs) {
    return fail(cursor, kUnknownTopicOrPartition);
  }

  const PartitionMetadata leader = metadata.partition(partition.topic, partition.index);
  if (leader.leader < 0) client_.refresh_metadata();
  const bool keeps_replica = cursor.replica < 0 || metadata.brokers.contains(cursor.replica);
  if (leader.leader == cursor.leader.leader && leader.leader_epoch == cursor.leader.leader_epoch && keeps_replica) {
    return;
  }
  cursor.leader = leader;
  cursor.replica = -1;
  cursor.standing = Standing::kUnknown;
  cursor.request = 0;  // The last leader may never answer.
  cursor.retry_at = 0;
}

void FetchLoop::plan_soon(Millis delay_ms) {
  const Millis at = steady_clock_ms() + delay_ms;
  if (plan_at_ && *plan_at_ <= at) return;
  plan_at_ = at;
  client_.after(delay_ms, [this, at] {
    if (plan_at_ != at) return;
    plan_at_.reset();
    plan();
  });
}

void FetchLoop::plan() {
  const Millis now = steady_clock_ms();
  const FetchSizes& sizes = settings_.sizes;
  const std::size_t share = sizes.share(static_cast<std::size_t>(std::ranges::count_if(
      cursors_, [](const Cursor& each) { return each.standing != Standing::kAtEnd || each.feed->held_bytes > 0; })));
  // These come before the levels are read, so that the reader cannot lower them unnoticed.
  levels_.low_mark = FetchSizes::low_mark(share);
  levels_.waits_for_room = true;
  std::size_t packed = levels_.packed_bytes + reserved_bytes_;
  const std::size_t ceiling = sizes.ceiling(packed, levels_.starved && reserved_bytes_ == 0);
  std::size_t room = std::max(ceiling, sizes.ahead) - std::min(packed, std::max(ceiling, sizes.ahead));
  // No room is set aside for long polls, though all brokers may answer theirs at once.
  const std::size_t poll_bytes = std::min(
      sizes.partition, std::max(sizes.request / 2 / std::max<std::size_t>(client_.metadata().brokers.size(), 1),
                                FetchSizes::kLeastBytes));

  bool passed_over = false;
  std::map<Route, Draft> drafts;
  for (Cursor& cursor : cursors_) {
    const std::optional<Lane> lane = lane_for(cursor, now);
    if (!lane) continue;
    const std::size_t held = cursor.feed->held_bytes;
    if (!sizes.has_room(held, share, packed, ceiling)) {
      passed_over = true;
      continue;
    }
    Draft& draft = drafts[{cursor.node(), static_cast<int>(*lane)}];
    const bool is_behind = cursor.standing == Standing::kBehind;
    const bool is_at_end = cursor.standing == Standing::kAtEnd;
    const std::size_t bytes = is_at_end ? poll_bytes : sizes.to_ask(held, share, cursor.next_batch_bytes);
    if (is_behind && draft.backlog_bytes > 0 && draft.backlog_bytes + bytes > sizes.request) {
      passed_over = true;
      if (draft.is_due && held <= FetchSizes::low_mark(share)) plan_soon();  // In a request of its own.
      continue;
    }
    draft.cursors.emplace_back(&cursor, bytes);
    draft.bytes = is_at_end ? std::max(draft.bytes, bytes) : draft.bytes + bytes;
    draft.is_due = draft.is_due || is_at_end || held <= FetchSizes::low_mark(share);
    if (!is_behind) continue;
    draft.backlog_bytes += bytes;
    packed += bytes;
  }
  for (const auto& [route, draft] : drafts) {
    passed_over = passed_over || !draft.is_due;
    if (!draft.is_due) continue;
    // Those whose backlog is not known yet share what room is left.
    const std::size_t most =
        std::max(draft.backlog_bytes, std::min({draft.bytes, sizes.request, std::max(room, FetchSizes::kLeastBytes)}));
    if (route.lane == static_cast<int>(Lane::kBacklog)) room -= std::min(room, most);
    send(route, draft, most);
  }
  levels_.waits_for_room = passed_over;
}

std::optional<FetchLoop::Lane> FetchLoop::lane_for(Cursor& cursor, Millis now) {
  if (cursor.failed || cursor.leader.leader < 0 || (cursor.request != 0 && !cursor.is_probed)) return std::nullopt;
  if (cursor.request == 0 && cursor.replica >= 0 && now >= cursor.replica_until) {
    cursor.replica = -1;
    cursor.standing = Standing::kUnknown;
  }
  const Broker& broker = brokers_[cursor.node()];
  const bool is_at_end = cursor.standing == Standing::kAtEnd;
  const Millis due_at =
      std::max({cursor.retry_at, broker.throttled_until, is_at_end && broker.is_polled ? cursor.probe_at : 0});
  if (now < due_at) {
    plan_soon(due_at - now);
    return std::nullopt;
  }
  if (cursor.last_epoch >= 0 && cursor.leader.leader_epoch > cursor.confirmed_epoch) {
    confirm_offset(cursor);
    return std::nullopt;
  }
  if (is_at_end && !broker.is_polled) return Lane::kLongPoll;
  if (cursor.request != 0 || broker.backlog_fetches >= kMostBacklogFetches) return std::nullopt;
  return Lane::kBacklog;
}

void FetchLoop::send(Route route, const Draft& draft, std::size_t most_bytes) {
  const bool is_poll = route.lane == static_cast<int>(Lane::kLongPoll);
  Sent sent{route, ++requests_};
  FetchRequest request{.max_bytes = to_int32(most_bytes)};
  if (steady_clock_ms() >= leaders_only_until_) request.rack = settings_.rack;
  request.partitions.reserve(draft.cursors.size());
  for (const auto& [cursor, bytes] : draft.cursors) {
    cursor->request = sent.number;
    cursor->is_probed = !is_poll && cursor->standing == Standing::kAtEnd;
    cursor->confirmed_epoch = cursor->leader.leader_epoch;
    if (cursor->standing != Standing::kAtEnd) sent.reserved_bytes = most_bytes;
    request.partitions.emplace_back(cursor->feed->partition,
                                    FetchPosition{cursor->offset, cursor->leader.leader_epoch, to_int32(bytes)});
  }
  reserved_bytes_ += sent.reserved_bytes;
  Broker& broker = brokers_[route.node];
  if (is_poll) {
    request.wait_ms = settings_.wait_ms;
    request.min_bytes = std::min(settings_.min_bytes, request.max_bytes);
    broker.session.shorten(request);
    broker.is_polled = true;
  } else {
    ++broker.backlog_fetches;
  }
  const Millis wait_ms = request.wait_ms;
  auto write = [request = std::move(request)](Writer& out, Version version) {
    write_fetch_request(out, version, request);
  };
  client_.send(route, {kFetchApi, std::move(write), kFetchTimeoutMs + wait_ms, wait_ms},
               [this, sent](const Reply& reply) { take_response(sent, reply); });
}

FetchLoop::Cursor* FetchLoop::awaiting(const Partition& partition, std::uint64_t request) {
  const auto found = by_partition_.find(partition);
  return found != by_partition_.end() && found->second->request == request ? &*found->second : nullptr;
}

void FetchLoop::take_response(const Sent& sent, const Reply& reply) {
  if (reply.error == kTooOld) throw Error(kTooOld, "fetch", reply.cause);
  const FetchResponse response = reply.error == kNoError ? read_fetch_response(reply.reader(), reply.version)
                                                         : FetchResponse{.error = reply.error};
  const Millis now = steady_clock_ms();
  Broker& broker = brokers_[sent.route.node];
  reserved_bytes_ -= sent.reserved_bytes;
  if (sent.route.lane == static_cast<int>(Lane::kLongPoll)) {
    broker.is_polled = false;
    broker.session.answered(response);
  } else {
    --broker.backlog_fetches;
  }
  if (response.throttle_ms > 0) {
    log::debug("a quota on broker {} holds fetches back for {} ms", sent.route.node, response.throttle_ms);
    broker.throttled_until = std::max(broker.throttled_until, now + response.throttle_ms);
    client_.note_throttle(sent.route, response.throttle_ms);
  }

  bool moved = false;
  for (const FetchedPartition& fetched : response.partitions) {
    const Partition partition{std::string(fetched.topic), fetched.index};
    Cursor* cursor = awaiting(partition, sent.number);
    if (cursor == nullptr) continue;
    const std::int64_t before = cursor->offset;
    moved = take_partition(*cursor, fetched) || moved;
    if (cursor->offset != before) cursors_.splice(cursors_.end(), cursors_, by_partition_.at(partition));
  }
  const bool lost_session = response.error == kFetchSessionNotFound || response.error == kInvalidFetchSessionEpoch ||
                            response.error == kFetchSessionTopicIdError;
  for (Cursor& cursor : cursors_) {
    if (cursor.request != sent.number) continue;
    cursor.request = 0;
    cursor.probe_at = now + kProbeIntervalMs;
    if (response.error != kNoError && !lost_session) take_error(cursor, response.error);
    // A broker that has nothing for a backlog is not asked again at once.
    if (!moved && cursor.standing != Standing::kAtEnd) cursor.retry_at = now + kRetryMs;
  }
  plan_soon();
}

bool FetchLoop::take_partition(Cursor& cursor, const FetchedPartition& fetched) {
  if (fetched.error != kNoError) {
    take_error(cursor, fetched.error);
    return false;
  }
  if (fetched.preferred_replica >= 0 && fetched.preferred_replica != cursor.node() && fetched.batches.empty()) {
    log::debug("topic {} partition {} is fetched from its replica on broker {}", cursor.feed->partition.topic,
               fetched.index, fetched.preferred_replica);
    cursor.replica = fetched.preferred_replica;
    cursor.replica_until = steady_clock_ms() + kFollowerLeaseMs;
    cursor.standing = Standing::kUnknown;
    return true;
  }
  const CommittedBatches found = committed_batches(fetched, cursor.offset, settings_.check_crcs);
  const bool at_end = found.next_offset >= (fetched.stable_end >= 0 ? fetched.stable_end : fetched.high_watermark);
  const bool moved = found.next_offset != cursor.offset;
  const bool has_grown = cursor.feed->high_watermark.exchange(fetched.high_watermark) != fetched.high_watermark;
  if (moved || (at_end && (has_grown || cursor.standing != Standing::kAtEnd))) hand_over(cursor, found, at_end);
  if (found.damage) fail(cursor, found.damage->code(), found.damage->what());

  const bool has_learnt = found.next_batch_bytes > cursor.next_batch_bytes || cursor.standing == Standing::kUnknown;
  if (moved || found.next_batch_bytes > 0) cursor.next_batch_bytes = found.next_batch_bytes;
  if (moved) cursor.last_epoch = found.last_epoch;
  cursor.offset = found.next_offset;
  cursor.standing = at_end ? Standing::kAtEnd : Standing::kBehind;
  return moved || has_learnt;
}

// The batches are copied, or the last one to be read would keep the whole response in memory.
void FetchLoop::hand_over(const Cursor& cursor, const CommittedBatches& found, bool reaches_end) {
  if (!found.batches.empty()) levels_.starved = false;
  std::span<const Batch> rest = found.batches;
  do {
    std::size_t count = 0;
    std::size_t bytes = 0;
    for (; count < rest.size() && (count == 0 || bytes + rest[count].bytes.size() <= Chunk::kBytes); ++count) {
      bytes += rest[count].bytes.size();
    }
    Chunk chunk{.feed = cursor.feed.get(), .from = cursor.offset};
    chunk.batches.reserve(bytes);
    for (const Batch& batch : rest.first(count)) {
      chunk.batches.append(batch.bytes);
      chunk.records += static_cast<std::size_t>(batch.record_count);
      chunk.next_offset = batch.last_offset + 1;
    }
    rest = rest.subspan(count);
    if (rest.empty()) chunk.next_offset = found.next_offset;
    chunk.reaches_end = rest.empty() && reaches_end;
    cursor.feed->inbox->push(std::move(chunk));
  } while (!rest.empty());
}

void FetchLoop::take_error(Cursor& cursor, ErrorCode error) {
  if (cursor.replica >= 0) {
    // The leader would name the same follower again. Only its own answer counts.
    leaders_only_until_ = steady_clock_ms() + kFollowerLeaseMs;
    cursor.replica = -1;
    return retry_later(cursor);
  }
  if (error == kBrokerOffsetOutOfRange) {
    return fail(cursor, kOffsetOutOfRange, fmt::format("offset {} is out of range on the broker", cursor.offset));
  }
  leader_may_have_moved(error) ? retry_later(cursor) : fail(cursor, error);
}

void FetchLoop::retry_later(Cursor& cursor) {
  cursor.standing = Standing::kUnknown;
  cursor.retry_at = steady_clock_ms() + kRetryMs;
  client_.refresh_metadata();
}

void FetchLoop::fail(Cursor& cursor, ErrorCode error, std::string_view detail) {
  cursor.failed = true;
  Feed& feed = *cursor.feed;
  feed.inbox->push({.feed = &feed, .failure = read_error(feed.partition, error, detail)});
}

// A new leader may lack records that the last one had, and may since have given their offsets to others (KIP-320).
void FetchLoop::confirm_offset(Cursor& cursor) {
  cursor.request = ++requests_;
  cursor.is_probed = false;
  const Partition& partition = cursor.feed->partition;
  auto write = [partition, leader_epoch = cursor.leader.leader_epoch, epoch = cursor.last_epoch](Writer& out, Version) {
    write_epoch_end_request(out, partition, leader_epoch, epoch);
  };
  client_.send({cursor.leader.leader, static_cast<int>(Lane::kBacklog)},
               {kEpochEndApi, std::move(write), kFetchTimeoutMs},
               [this, partition, number = cursor.request](const Reply& reply) {
                 if (Cursor* asked = awaiting(partition, number)) take_epoch_end(*asked, reply);
               });
}

void FetchLoop::take_epoch_end(Cursor& cursor, const Reply& reply) {
  cursor.request = 0;
  plan_soon();
  const EpochEnd end = reply.error == kNoError ? read_epoch_end_response(reply.reader()) : EpochEnd{reply.error};
  // Some brokers that are not Apache Kafka have epochs, but not this request.
  if (end.error != kNoError && end.error != kTooOld) return take_error(cursor, end.error);
  cursor.confirmed_epoch = cursor.leader.leader_epoch;
  if (end.offset < 0 || end.offset >= cursor.offset) return;
  // In librdkafka's words, by which callers tell this from an offset that is out of range.
  fail(cursor, kOffsetOutOfRange,
       fmt::format("log truncation detected at offset {} (leader epoch {}): that epoch ends at offset {} on broker {}",
                   cursor.offset, cursor.last_epoch, end.offset, cursor.leader.leader));
}

}  // namespace millrace::kafka::wire
