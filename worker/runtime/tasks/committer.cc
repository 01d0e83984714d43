#include "worker/runtime/tasks/committer.h"

#include <algorithm>
#include <exception>
#include <set>
#include <utility>

#include "common/base/log.h"
#include "worker/runtime/commit/write_room.h"
#include "worker/runtime/topics/topic_setup.h"

namespace millrace::runtime {
namespace {

// Once a quota is spent, the broker can hold a few requests up for its whole window, which is 11 s by default.
constexpr Millis kThrottledAllowanceMs = 30'000;

bool has_ended(kafka::Sink& sink, bool wait) {
  if (wait) sink.await_commit();
  return !sink.is_committing();
}

}  // namespace

Committer::Committer(const Context& context, const std::string& transactional_id, const Links& links)
    : context_(context),
      links_(links),
      report_{.statistics = {.throttled_at = links.throttled_at}},
      transactional_(make_sink(transactional_id)),
      plain_(context.options.exactly_once ? nullptr : make_sink("")) {
  if (context.options.faults.skip_new_epoch) transactional_->ignore_unanswered_requests();
  for (const topology::Subtopology& part : context.topology.layout().subtopologies) {
    for (const std::string& output : part.outputs) results().look_up(output, kRequestTimeoutMs);
  }
  for (const auto& [changelog, id] : context.topics.changelog_ids)
    transactional_->look_up(changelog, kRequestTimeoutMs);
  transactional_->init_transactions();
}

Committer::~Committer() {
  const auto has_unlogged_store = [this](const auto& task) {
    return !std::ranges::all_of(context_.subtopology(task->id()).stores, &state::StoreDefinition::logged);
  };
  if (!commit_ || !commit_->has_begun || std::ranges::none_of(links_.tasks, has_unlogged_store)) return;
  try {
    transactional_->await_commit();
    for (const auto& task : links_.tasks) task->committed();
  } catch (const std::exception& error) {
    log::warn("stores without a changelog may lack the last commit: {}", error.what());
  }
}

std::unique_ptr<kafka::Sink> Committer::make_sink(const std::string& transactional_id) {
  const Millis timeout_ms = transaction_timeout_ms(context_.options) + (was_throttled() ? kThrottledAllowanceMs : 0);
  auto sink = context_.clients.make_sink(
      data_producer_config(context_.options, context_.topics, context_.memory, transactional_id, timeout_ms),
      timeout_ms);
  sink->on_throttle([this] { note_throttling(); });
  return sink;
}

std::size_t Committer::room() const {
  std::size_t buffer = open_buffer_limit(context_.memory.write_buffers, commit_ ? commit_->buffered_bytes : 0);
  std::size_t transaction = size_.limit(was_throttled());
  for (const auto& task : links_.tasks) {
    const std::size_t buffered = task->buffered_bytes();
    buffer -= std::min(buffer, buffered);
    transaction -= std::min(transaction, buffered + task->sent_bytes());
  }
  return std::min(buffer, transaction);
}

void Committer::begin(std::function<void()> then) {
  Commit commit{.started = context_.clock.steady_ms(), .then = std::move(then)};
  for (const auto& task : links_.tasks) task->flush();
  if (transactional_->in_transaction()) after(CommitStep::kFlushed);
  require_same_matches_read();
  for (const auto& task : links_.tasks) {
    commit.buffered_bytes += task->buffered_bytes();
    commit.uncommitted_bytes += task->uncommitted_bytes();
    task->seal(commit.offsets);
  }
  // After a slow commit the next chance would be long in coming.
  commit.publishes = publishing_.due(commit.started) || (last_was_slow_ && !commit.offsets.empty());
  if (commit.publishes) {
    for (const auto& task : links_.tasks) task->prepare_report();
  }
  const Millis sealed = context_.clock.steady_ms();
  commit.worked_ms = sealed - commit.started;
  if (!commit.offsets.empty()) {
    after(CommitStep::kChangelogsWritten);
    if (plain_) plain_->begin_commit(links_.wakeup);
    commit.waited_ms = context_.clock.steady_ms() - sealed;
  }
  commit_ = std::move(commit);
  poll();
}

// A fetcher goes on at its offset in a topic that has been made anew, which the next instance reads from its beginning.
void Committer::require_same_matches_read() const {
  std::set<std::string> topics;
  for (const auto& task : links_.tasks) task->list_matches_read(topics);
  if (!topics.empty()) require_same_topics(context_.admin, context_.topics, topics);
}

void Committer::advance(bool wait) {
  if (!commit_) return;
  const Millis from = context_.clock.steady_ms();
  const bool committed = commit_->offsets.empty() || has_committed(wait);
  commit_->waited_ms += context_.clock.steady_ms() - from;
  if (committed) end();
}

bool Committer::has_committed(bool wait) {
  if (!commit_->has_begun) {
    // Results that are outside the transaction must be on the broker before its offsets are.
    if (plain_ && !has_ended(*plain_, wait)) return false;
    transactional_->send_offsets(context_.options.application_id, commit_->offsets);
    after(CommitStep::kOffsetsSent);
    transactional_->begin_commit(links_.wakeup);
    commit_->has_begun = true;
    if (context_.options.faults.skip_commit_wait) {
      for (const auto& task : links_.tasks) task->committed();
    }
  }
  return has_ended(*transactional_, wait);
}

void Committer::end() {
  const Commit commit = *std::exchange(commit_, std::nullopt);
  const bool was_sent = !commit.offsets.empty();
  const Millis from = context_.clock.steady_ms();
  if (was_sent) {
    after(CommitStep::kCommitted);
    if (std::ranges::any_of(links_.tasks, &ActiveTask::writes_sorted_topic)) links_.poller.hurry();
  }
  for (const auto& task : links_.tasks) task->committed();
  if (was_sent) {
    after(CommitStep::kApplied);
    count(commit);
  }
  if (commit.publishes) {
    for (const auto& task : links_.tasks) task->publish();
  }
  const Millis now = context_.clock.steady_ms();
  timer_.committed(commit.started, commit.worked_ms + commit.waited_ms + (now - from));
  size_.committed(commit.uncommitted_bytes, now);
  if (commit.then) commit.then();
}

void Committer::count(const Commit& commit) {
  const Millis now = context_.clock.wall_ms();
  const Millis duration = context_.clock.steady_ms() - commit.started;
  last_was_slow_ = duration >= kPublishingMs;
  ++report_.commits.count;
  report_.commits.wait_ms += commit.waited_ms;
  report_.statistics.commits.observe(to_seconds(duration));
  for (const auto& task : links_.tasks) {
    const std::optional<Millis> first = task->first_committed_timestamp();
    if (first) report_.statistics.add_latency(task->id().subtopology, now - *first);
  }
  links_.report.set(report_);
}

void Committer::note_throttling() {
  const Millis now = context_.clock.steady_ms();
  if (!report_.statistics.throttled(now)) log::warn("a quota on the broker is throttling this worker's writes");
  report_.statistics.throttled_at = now;
  links_.report.set(report_);
}

void Committer::after(CommitStep step) const {
  if (context_.options.faults.after) context_.options.faults.after(step);
}

}  // namespace millrace::runtime
