#include "worker/runtime/restore/follower.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <ranges>
#include <sstream>

#include "common/base/log.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/fetch/input_record.h"
#include "worker/runtime/restore/warmth.h"
#include "worker/runtime/topics/topic_setup.h"

namespace millrace::runtime {
namespace {

constexpr std::size_t kBatchRecords = 8192;
// Several replays hold a batch each, so a batch has at most one record for this much of the budget for fetched records.
constexpr std::size_t kBudgetPerRecord = 2048;
// Catching up again is what shows that a standby has not missed any tombstones.
constexpr Millis kRefreshIntervalMs = 30'000;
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

Follower::Follower(const Context& context, kafka::Source& consumer, Wakeup& wakeup, ReplayThreads& threads,
                   ReplicaLease replica, const std::vector<Source>& sources,
                   std::unique_ptr<topology::GlobalTableLoader> loader)
    : context_(context),
      threads_(threads),
      replica_(std::move(replica)),
      loader_(std::move(loader)),
      queue_(consumer.make_queue(wakeup)) {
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

bool Follower::refresh_ends_if_due(assignment::AssignmentEpoch epoch, Millis now) {
  if (knows_ends_ && (epoch == 0 || epoch == ends_epoch_) && (!caught_up_ || now < refresh_ends_at_)) return true;
  end_write();
  try {
    refresh_ends();
  } catch (const kafka::Error& error) {
    log::debug("restore: {}", error.what());
    return false;
  }
  ends_epoch_ = epoch;
  refresh_ends_at_ = now + kRefreshIntervalMs;
  return true;
}

void Follower::forget_ends() {
  pause();
  knows_ends_ = false;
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
    facts.push_back({feed.partition, feed.target, replica().state().horizon(store.index).has_value(), store.history});
  }
  return facts;
}

void Follower::refresh_ends() {
  knows_ends_ = false;
  std::set<std::string> topics;
  std::set<kafka::Partition> partitions;
  for (const Store& store : stores_) {
    topics.insert(store.topic);
    for (const Feed& feed : store.feeds) partitions.insert(feed.partition);
  }
  ends_read_at_ms_ = context_.clock.wall_ms();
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
        pause();
        replica_->state().wipe(store.index);
        store.position = {};
      }
      if (const auto why = why_unusable(store, feed, feed.offset)) start_over(store, *why);
    }
    begin_if_empty(store);
    read_last_header_back(store);
    for (Feed& feed : store.feeds) feed.offset_at_refresh = feed.offset;
    store.caught_up = false;
  }
  knows_ends_ = true;
  caught_up_ = false;
}

std::optional<std::string_view> Follower::why_unusable(const Store& store, const Feed& feed,
                                                       std::int64_t offset) const {
  LogBounds log = feed.target;
  if ((store.from_scratch || in_use_) && log.tombstone_retention_ms) {
    log.tombstone_retention_ms = std::max(*log.tombstone_retention_ms, kFullReplayAllowanceMs);
  }
  return runtime::why_unusable({offset, store.position.topic_id, store.position.caught_up_at_ms}, log,
                               context_.clock.wall_ms());
}

void Follower::start_over(Store& store, std::string_view why) {
  refusal_ = fmt::format("the local copy of {} is refused, since {}", store.topic, why);
  if (in_use_) throw TryAgain("StateOutdated", *refusal_);
  pause();
  replica_->state().wipe(store.index);
  store.position = {};
}

void Follower::begin_if_empty(Store& store) {
  if (!store.position.topic_id.empty()) return;
  store.position = {.topic_id = store.feeds.front().target.topic_id, .caught_up_at_ms = context_.clock.wall_ms()};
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

void Follower::pause() {
  await_write();
  for (Store& store : stores_) {
    for (Feed& feed : store.feeds) {
      feed.fetcher.reset();
      feed.at_end = false;
    }
  }
  // What was fetched is out of date now. Taking it frees it.
  queue_->take(SIZE_MAX, batches_);
  batches_.clear();
}

Follower::Turn Follower::replay(bool urgent) {
  const bool far_behind = lag() > Warmth::kNearLag && !in_use_;
  if (far_behind && writing() && !write_->done()) return Turn::kIdle;
  end_write();
  replica_->persist();
  if (!take_batches()) return Turn::kRetry;
  const bool any = !batches_.empty();
  for (Store& store : stores_) read_batches(store);
  const auto arrives = [](const Store& store) { return !store.caught_up && has_reached_target(store); };
  if (any && far_behind && std::ranges::none_of(stores_, arrives)) {
    write_ = threads_.post([this] { write_batches(); }, urgent);
    return Turn::kWorked;
  }
  write_batches();
  end_write();
  for (Store& store : stores_) check_caught_up(store);
  caught_up_ = std::all_of(stores_.begin(), stores_.end(), [](const Store& store) { return store.caught_up; });
  return any || !knows_ends_ ? Turn::kWorked : Turn::kIdle;
}

// False if it has to refresh the end offsets first.
bool Follower::take_batches() {
  for (Store& store : stores_) {
    for (Feed& feed : store.feeds) {
      if (!feed.fetcher) feed.fetcher = queue_->fetch(feed.partition, feed.offset);
    }
  }
  try {
    queue_->take(std::clamp<std::size_t>(context_.memory.fetched / kBudgetPerRecord, 1, kBatchRecords), batches_);
  } catch (const kafka::Error& error) {
    if (error.code() != kafka::kOffsetOutOfRange) throw;
    if (is_truncation(error)) {
      // The log may have grown past this copy again, and then no offset would show it.
      for (Store& store : stores_) start_over(store, "the topic has lost records that it holds");
    }
    // Otherwise the topic was cut past the reader. The next refresh deals with that, and the worker's other tasks need
    // not know.
    forget_ends();
    return false;
  }
  return true;
}

void Follower::read_batches(Store& store) {
  RecordViewer viewer;
  const auto convert = [&](int partition, const kafka::RecordBatch& batch) {
    for (const kafka::Record& record : batch.records()) {
      const auto row = loader_->convert(partition, viewer.view(batch, record));
      if (!row) continue;
      store.records.push_back({converted_.emplace_back(row->key), std::nullopt, row->timestamp});
      if (row->value) store.records.back().value = converted_.emplace_back(*row->value);
    }
  };
  std::size_t fetched = 0;
  for (const auto& batch : batches_) fetched += batch->records().size();
  store.records.reserve(fetched);
  if (loader_) loader_->follow_probes();
  store.moved = false;
  for (Feed& feed : store.feeds) {
    const std::int64_t before = feed.offset;
    for (const auto& batch : batches_) {
      if (batch->fetcher() != feed.fetcher.get()) continue;
      loader_ ? convert(feed.partition.index, *batch) : read_changelog(store, *batch);
      feed.offset = std::max(feed.offset, batch->next_offset());
      feed.at_end = batch->reaches_end();
    }
    // The last offsets are often transaction markers or aborted records, which no batch need show.
    feed.offset = std::max(feed.offset, feed.fetcher->position());
    store.moved = store.moved || feed.offset != before;
  }
  if (store.moved) note_position(store);
  if (store.moved && loader_) loader_->follow_probes();
  restored_records_ += std::ssize(store.records);
}

void Follower::read_changelog(Store& store, const kafka::RecordBatch& batch) {
  for (const kafka::Record& record : batch.records()) {
    if (record.key && record.offset != store.reread)
      store.records.push_back({*record.key, record.value, record.timestamp});
  }
  std::vector<HeaderView> headers;
  for (const kafka::Record& record : std::views::reverse(batch.records())) {
    batch.read_headers(record, headers);
    if (headers.empty() || headers[0].name != kCommitHeader) continue;
    store.history.last_header = headers[0].value;
    return;
  }
}

void Follower::note_position(Store& store) const {
  store.position.offset = 0;
  if (loader_) store.position.partitions = kPartitionsFormat;
  for (const Feed& feed : store.feeds) {
    store.position.offset += feed.offset;
    if (loader_) store.position.partitions += fmt::format(" {}", feed.offset);
  }
  if (!loader_) store.position.partitions = encode_history(store.history, store.position.offset);
}

void Follower::write_batches() {
  for (const Store& store : stores_) {
    if (store.moved) replica_->state().restore(store.index, store.records, store.position);
  }
}

void Follower::await_write() const {
  if (write_) write_->complete();
}

// Also frees the batch in hand, which only this thread may do. A write that has failed stays, since the offsets are
// ahead of the stores from then on.
void Follower::end_write() {
  if (const std::exception_ptr failure = write_ ? write_->complete() : nullptr) std::rethrow_exception(failure);
  write_.reset();
  for (Store& store : stores_) store.records = std::vector<state::ChangelogRecord>();
  converted_.clear();
  batches_.clear();
}

bool Follower::has_reached_target(const Store& store) {
  return std::ranges::none_of(store.feeds, [](const Feed& feed) { return feed.offset < feed.target.end; });
}

void Follower::check_caught_up(Store& store) {
  if (store.caught_up || !has_reached_target(store)) return;
  for (const Feed& feed : store.feeds) {
    // The replay may have taken so long that tombstones went before it reached them.
    if (const auto why = why_unusable(store, feed, feed.offset_at_refresh)) {
      start_over(store, *why);
      knows_ends_ = false;
      return;
    }
  }
  store.position.caught_up_at_ms = ends_read_at_ms_;
  store.from_scratch = false;
  store.caught_up = true;
  note_position(store);
  replica_->state().restore(store.index, {}, store.position);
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
      lag += std::max({feed.offset, feed.target.end, feed.fetcher ? feed.fetcher->high_watermark() : 0}) - feed.offset;
    }
  }
  return lag;
}

bool Follower::at_end() const {
  const auto at_end = [](const Feed& feed) {
    return feed.at_end || (feed.fetcher && feed.offset >= std::max(feed.target.end, feed.fetcher->high_watermark()));
  };
  return std::ranges::all_of(stores_, [&](const Store& store) { return std::ranges::all_of(store.feeds, at_end); });
}

std::int64_t Follower::offset() const {
  std::int64_t sum = 0;
  for (const Store& store : stores_) sum += store.position.offset;
  return sum;
}

ReplicaLease Follower::hand_over() {
  pause();
  return std::move(replica_);
}

}  // namespace millrace::runtime
