#include "worker/runtime/restore/follower.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <sstream>

#include "common/base/log.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/fetch/input_record.h"
#include "worker/runtime/topics/topic_setup.h"

namespace millrace::runtime {
namespace {

constexpr std::size_t kBatchRecords = 8192;
// Arriving again is what shows that a standby has not missed any tombstones.
constexpr Millis kAimIntervalMs = 30'000;
// A replay from the start that outlasts the tombstones cannot be trusted either, but the next would fare no better. So
// a topic that keeps them only briefly is given this long; as is a global table that is being kept up to date.
constexpr Millis kFullReplayAllowanceMs = 3'600'000;
// A global table's offsets, in the order of its partitions, follow this in StorePosition::partitions.
constexpr std::string_view kPartitionsFormat = "v1";

std::vector<std::int64_t> read_offsets(const std::string& text) {
  std::istringstream words(text);
  std::string format;
  std::vector<std::int64_t> offsets;
  if (words >> format && format == kPartitionsFormat) {
    for (std::int64_t offset = 0; words >> offset;) offsets.push_back(offset);
  }
  return offsets;
}

}  // namespace

Follower::Follower(const Context& context, kafka::Client& consumer, Wakeup& wakeup, ReplicaLease replica,
                   const std::vector<Source>& sources, std::unique_ptr<topology::GlobalTableLoader> loader)
    : context_(context),
      consumer_(consumer),
      replica_(std::move(replica)),
      loader_(std::move(loader)),
      queue_(consumer, wakeup) {
  for (const Source& source : sources) {
    Store& store = stores_.emplace_back(Store{source.store, source.topic, replica_->state().position(source.store)});
    if (!loader_) store.history = decode_history(store.position.partitions, store.position.offset);
    std::vector<std::int64_t> offsets =
        loader_ ? read_offsets(store.position.partitions) : std::vector{store.position.offset};
    const bool fits = offsets.size() == source.partitions.size();
    offsets.resize(source.partitions.size());
    for (std::size_t i = 0; i < offsets.size(); ++i)
      store.feeds.push_back({{source.topic, source.partitions[i]}, offsets[i]});
    if (!fits && !store.position.topic_id.empty()) start_over(store, "the topic has other partitions now");
  }
}

bool Follower::keep_aimed(assignment::AssignmentEpoch epoch, Millis now) {
  if (aimed_ && (epoch == 0 || epoch == aimed_for_) && (!arrived_ || now < aim_again_at_)) return true;
  try {
    aim();
  } catch (const kafka::Error& error) {
    log::debug("restore: {}", error.what());
    return false;
  }
  aimed_for_ = epoch;
  aim_again_at_ = now + kAimIntervalMs;
  return true;
}

void Follower::forget_aim() {
  rest();
  aimed_ = false;
}

bool Follower::from_scratch() const {
  return std::all_of(stores_.begin(), stores_.end(), [](const Store& store) { return store.from_scratch; });
}

std::pair<LogBounds, std::int64_t> Follower::standing(std::size_t store) const {
  const auto found =
      std::find_if(stores_.begin(), stores_.end(), [&](const Store& each) { return each.index == store; });
  return {found->feeds.front().target, found->feeds.front().offset};
}

std::vector<ChangelogFacts> Follower::changelogs() const {
  std::vector<ChangelogFacts> facts;
  for (const Store& store : stores_) {
    const Feed& feed = store.feeds.front();
    facts.push_back({feed.partition, feed.target, replica_->state().horizon(store.index).has_value(), store.history});
  }
  return facts;
}

void Follower::aim() {
  aimed_ = false;
  std::set<std::string> topics;
  std::set<kafka::Partition> partitions;
  for (const Store& store : stores_) {
    topics.insert(store.topic);
    for (const Feed& feed : store.feeds) partitions.insert(feed.partition);
  }
  aimed_at_ms_ = wall_clock_ms();
  const kafka::Offsets starts = context_.admin.list_offsets(partitions, kafka::Boundary::kStart);
  // A changelog's stable end can lag a commit that has returned. A global table's topic has writers that we do not
  // fence, and their open transactions must not hold it up.
  const kafka::Offsets ends =
      context_.admin.list_offsets(partitions, loader_ ? kafka::Boundary::kStableEnd : kafka::Boundary::kHighWatermark);
  require_same_topics(context_.admin, context_.topics, topics);

  const auto catalog = context_.topic_catalog.get();
  for (Store& store : stores_) {
    const TopicSettings& settings = catalog->settings.at(store.topic);
    for (Feed& feed : store.feeds) {
      feed.target = {context_.topics.identities.at(store.topic).id, starts.at(feed.partition), ends.at(feed.partition),
                     settings.compacted.value_or(true) ? std::optional(settings.tombstone_retention_ms) : std::nullopt};
    }
    for (const Feed& feed : store.feeds) {
      if (feed.offset < feed.target.start && replica_->state().horizon(store.index)) {
        // No refusal: owners trim the windows that have expired, and all that this copy holds is among them.
        rest();
        replica_->state().wipe(store.index);
        store.position = {};
      }
      if (const auto why = why_unusable(store, feed, feed.offset)) start_over(store, *why);
    }
    begin_if_empty(store);
    read_last_header_back(store);
    for (Feed& feed : store.feeds) feed.offset_when_aimed = feed.offset;
    store.arrived = false;
  }
  aimed_ = true;
  arrived_ = false;
}

std::optional<std::string_view> Follower::why_unusable(const Store& store, const Feed& feed,
                                                       std::int64_t offset) const {
  LogBounds log = feed.target;
  if ((store.from_scratch || in_use_) && log.tombstone_retention_ms) {
    log.tombstone_retention_ms = std::max(*log.tombstone_retention_ms, kFullReplayAllowanceMs);
  }
  return runtime::why_unusable({offset, store.position.topic_id, store.position.caught_up_at_ms}, log, wall_clock_ms());
}

void Follower::start_over(Store& store, std::string_view why) {
  refusal_ = fmt::format("the local copy of {} is refused, since {}", store.topic, why);
  if (in_use_) throw TryAgain("StateOutdated", *refusal_);
  rest();
  replica_->state().wipe(store.index);
  store.position = {};
}

void Follower::begin_if_empty(Store& store) {
  if (!store.position.topic_id.empty()) return;
  store.position = {.topic_id = store.feeds.front().target.topic_id, .caught_up_at_ms = wall_clock_ms()};
  store.history = {store.feeds.front().target.start, ""};
  store.reread = -1;
  store.from_scratch = true;
  for (Feed& feed : store.feeds) feed.offset = feed.target.start;
}

// If the broker lost that commit's marker, the copy holds what no other ever will, and must not pass for a prefix.
void Follower::read_last_header_back(Store& store) {
  Feed& feed = store.feeds.front();
  if (!std::exchange(store.history.unconfirmed, false) || feed.offset <= feed.target.start) return;
  store.history.last_header = "";
  store.reread = --feed.offset;
}

void Follower::rest() {
  for (Store& store : stores_) {
    for (Feed& feed : store.feeds) feed.reader.reset();
  }
  // What was fetched is out of date now. Taking it frees it.
  queue_.take(SIZE_MAX, batch_);
  batch_.clear();
}

Follower::Turn Follower::replay() {
  for (Store& store : stores_) {
    for (Feed& feed : store.feeds) {
      if (!feed.reader)
        feed.reader = std::make_unique<kafka::PartitionReader>(consumer_, feed.partition, feed.offset, queue_);
    }
  }
  try {
    queue_.take(kBatchRecords, batch_);
  } catch (const kafka::Error& error) {
    if (error.code() != RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) throw;
    if (is_truncation(error)) {
      // The log may have grown past this copy again, and then no offset would show it.
      for (Store& store : stores_) start_over(store, "the topic has lost records that it holds");
    }
    // Otherwise the topic was cut past the reader. The next aim deals with that, and the worker's other tasks need not
    // know.
    forget_aim();
    return Turn::kRetry;
  }
  const bool any = !batch_.empty();
  for (Store& store : stores_) apply(store);
  batch_.clear();
  for (Store& store : stores_) check_arrival(store);
  arrived_ = std::all_of(stores_.begin(), stores_.end(), [](const Store& store) { return store.arrived; });
  replica_->persist();
  return any || !aimed_ ? Turn::kWorked : Turn::kIdle;
}

void Follower::apply(Store& store) {
  std::vector<state::ChangelogRecord> records;
  records.reserve(batch_.size());
  std::deque<std::string> converted;  // A loader's bytes last only until its next record.
  RecordViewer viewer;
  std::vector<HeaderView> headers;
  bool moved = false;
  for (Feed& feed : store.feeds) {
    const std::int64_t before = feed.offset;
    for (const kafka::Message& message : batch_) {
      if (!feed.reader->read(message) || !feed.reader->is_new(message)) continue;
      feed.offset = std::max(feed.offset, message.next_offset());
      if (message.is_end()) continue;
      if (!loader_) {
        const NullableBytes key = message.key();
        if (key && message.offset() != store.reread) records.push_back({*key, message.value(), message.timestamp()});
        message.read_headers(headers);
        if (!headers.empty() && headers[0].name == kCommitHeader) store.history.last_header = headers[0].value;
      } else if (const auto row = loader_->convert(feed.partition.index, viewer.view(message))) {
        records.push_back({converted.emplace_back(row->key), std::nullopt, row->timestamp});
        if (row->value) records.back().value = converted.emplace_back(*row->value);
      }
    }
    // The last offsets are often transaction markers or aborted records, which no message shows.
    feed.offset = std::max(feed.offset, feed.reader->position());
    moved = moved || feed.offset != before;
  }
  if (moved) save(store, records);
  restored_records_ += std::ssize(records);
}

void Follower::save(Store& store, std::span<const state::ChangelogRecord> records) {
  store.position.offset = 0;
  if (loader_) store.position.partitions = kPartitionsFormat;
  for (const Feed& feed : store.feeds) {
    store.position.offset += feed.offset;
    if (loader_) store.position.partitions += fmt::format(" {}", feed.offset);
  }
  if (!loader_) store.position.partitions = encode_history(store.history, store.position.offset);
  replica_->state().restore(store.index, records, store.position);
}

void Follower::check_arrival(Store& store) {
  const auto behind = [](const Feed& feed) { return feed.offset < feed.target.end; };
  if (store.arrived || std::any_of(store.feeds.begin(), store.feeds.end(), behind)) return;
  for (const Feed& feed : store.feeds) {
    // The replay may have taken so long that tombstones went before it reached them.
    if (const auto why = why_unusable(store, feed, feed.offset_when_aimed)) {
      start_over(store, *why);
      aimed_ = false;
      return;
    }
  }
  store.position.caught_up_at_ms = aimed_at_ms_;
  store.from_scratch = false;
  store.arrived = true;
  save(store, {});
}

std::optional<std::pair<kafka::Partition, std::int64_t>> Follower::open_transaction() const {
  for (const Store& store : stores_) {
    for (const Feed& feed : store.feeds) {
      if (feed.offset >= feed.target.end) continue;
      const kafka::Offsets stable = context_.admin.list_offsets({feed.partition}, kafka::Boundary::kStableEnd);
      if (stable.at(feed.partition) <= feed.offset) return std::pair(feed.partition, feed.offset);
    }
  }
  return std::nullopt;
}

std::int64_t Follower::lag() const {
  std::int64_t lag = 0;
  for (const Store& store : stores_) {
    for (const Feed& feed : store.feeds) {
      lag += std::max({feed.offset, feed.target.end, feed.reader ? feed.reader->high_watermark() : 0}) - feed.offset;
    }
  }
  return lag;
}

ReplicaLease Follower::hand_over() {
  rest();
  return std::move(replica_);
}

}  // namespace millrace::runtime
