#include "common/kafka/wire/transaction.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <string_view>

#include "common/kafka/error_text.h"
#include "common/kafka/wire/produce_errors.h"

namespace millrace::kafka::wire {
namespace {

// The broker stores a request's offsets as one batch, which may not pass 1 MiB.
constexpr std::size_t kOffsetsPerRequestBytes = std::size_t{256} << 10U;
constexpr std::size_t kOffsetOverheadBytes = 64;
// Under the second protocol each broker takes a turn to add its partitions. Under the first, one request adds all.
constexpr std::size_t kMostBrokersTakingTurns = 3;

// In the order of Message.
constexpr std::array<std::string_view, std::variant_size_v<Message>> kDoing{"find a coordinator",
                                                                            "initialise a transactional id",
                                                                            "write records",
                                                                            "add partitions to a transaction",
                                                                            "add offsets to a transaction",
                                                                            "add offsets to a transaction",
                                                                            "commit a transaction"};

// The error that decides what becomes of a request. Partitions that are not to blame say that they were not attempted.
PartitionAnswer worst_of(const Answer& answer) {
  PartitionAnswer worst{.error = answer.error, .cause = answer.cause};
  const auto rank = [](ErrorCode error) {
    if (error == kNoError) return 0;
    if (error == kOperationNotAttempted) return 1;
    return remedy_for(error) == Remedy::kNone ? 3 : 2;
  };
  for (const PartitionAnswer& each : answer.partitions) {
    if (rank(each.error) > rank(worst.error)) worst = each;
  }
  return worst;
}

}  // namespace

Transaction::Transaction(std::string transactional_id, Millis transaction_timeout_ms, Millis timeout_ms)
    : sender_{.transactional_id = std::move(transactional_id)},
      transaction_timeout_ms_(transaction_timeout_ms),
      timeout_ms_(timeout_ms) {}

std::optional<Error> Transaction::refusal_to_begin() const {
  if (open_ || !unanswered_ || !heeds_unanswered_) return std::nullopt;
  return Error(kRequestUnanswered, "begin a transaction",
               "a request of the last one had to be sent again, and its first copy must not reach this one");
}

void Transaction::begin() {
  if (!is_transactional()) return initialise();
  if (const std::optional<Error> refusal = refusal_to_begin()) throw Error(*refusal);
  open_ = true;
}

void Transaction::add_offsets(const std::string& group, const CommittedOffsets& offsets) {
  std::size_t bytes = kOffsetsPerRequestBytes;
  for (const auto& [partition, committed] : offsets) {
    if (bytes >= kOffsetsPerRequestBytes) {
      offsets_.push_back({.group = group});
      bytes = 0;
    }
    offsets_.back().offsets.emplace(partition, committed);
    bytes += kOffsetOverheadBytes + group.size() + partition.topic.size() + committed.metadata.size();
  }
}

void Transaction::abort() {
  attempts_ = {};
  offsets_.clear();
  wants_id_ = false;
  ending_.reset();
  if (open_ && has_id() && !commit_sent_) ending_ = EndTxn{.commits = false};
}

void Transaction::take_calls(const Outbox& outbox, const Metadata& metadata, Millis now, std::vector<Call>& out) {
  if (!has_id()) {
    brokers_ = metadata.brokers.size();
    if (wants_id_) attempt(InitProducerId{transaction_timeout_ms_}, metadata, now, out);
    return;
  }
  if (!open_) return;
  if (ending_ && (!ending_->commits || (offsets_.empty() && outbox.confirmed() == outbox.added()))) {
    return attempt(*ending_, metadata, now, out);
  }

  const bool joins_explicitly = sender_.protocol == TransactionProtocol::kFirst;
  if (joins_explicitly) {
    if (std::vector<Partition> outsiders = outbox.outsiders(); !outsiders.empty()) {
      attempt(AddPartitionsToTxn{std::move(outsiders)}, metadata, now, out);
    }
  }
  if (offsets_.empty()) return;
  const std::string& group = offsets_.front().group;
  const NodeId coordinator = known_coordinator({CoordinatorKind::kGroup, group});
  if (joins_explicitly && !groups_.contains(group)) {
    attempt(AddOffsetsToTxn{group}, metadata, now, out);
  } else if (joins_explicitly || coordinator < 0 || outbox.outsiders_are_sent_to(coordinator)) {
    // Under the second protocol the offsets' partition joins like any other, and so must wait its turn.
    attempt(offsets_.front(), metadata, now, out);
  }
}

Transaction::CoordinatorKey Transaction::coordinator_for(const Message& message) const {
  if (const auto* commit = std::get_if<TxnOffsetCommit>(&message)) return {CoordinatorKind::kGroup, commit->group};
  return {CoordinatorKind::kTransaction, sender_.transactional_id};
}

NodeId Transaction::known_coordinator(const CoordinatorKey& key) const {
  const auto found = coordinators_.find(key);
  return found == coordinators_.end() ? -1 : found->second;
}

void Transaction::attempt(Message message, const Metadata& metadata, Millis now, std::vector<Call>& out) {
  Attempts& attempts = attempts_.at(message.index());
  if (!attempts.since) attempts.since = now;
  if (attempts.in_flight || now < attempts.retry_at) return;
  NodeId node = -1;
  if (!is_transactional()) {
    if (metadata.brokers.empty()) return;
    node = std::next(metadata.brokers.begin(), attempts.failures % std::ssize(metadata.brokers))->first;
  } else if (!std::holds_alternative<FindCoordinator>(message)) {
    CoordinatorKey key = coordinator_for(message);
    node = known_coordinator(key);
    if (node < 0) return attempt(FindCoordinator{key.first, std::move(key.second)}, metadata, now, out);
    if (metadata.brokers.empty()) return;  // Their number decides the protocol.
  }
  if (const auto* end = std::get_if<EndTxn>(&message)) commit_sent_ = end->commits;
  attempts.in_flight = true;
  out.push_back({node, std::move(message)});
}

void Transaction::on_answer(const Call& call, const Answer& answer, Outbox& outbox, Millis now) {
  const Message& message = call.message;
  Attempts& attempts = attempts_.at(message.index());
  attempts.in_flight = false;
  const PartitionAnswer worst = worst_of(answer);
  if (worst.error == kNoError) {
    attempts = {};
    return on_success(message, answer, outbox);
  }

  std::string doing(is_transactional() ? kDoing.at(message.index()) : "get a producer id");
  if (!worst.partition.topic.empty()) doing += fmt::format(" (topic {})", worst.partition.topic);
  const Remedy remedy = remedy_for(worst.error);
  if (remedy == Remedy::kNone) throw Error(reported_as(worst.error), doing, worst.cause);
  attempts.problem = describe(worst.error, worst.cause);
  attempts.retry_at = now + retry_delay_ms(++attempts.failures);
  if (std::holds_alternative<FindCoordinator>(message)) return;
  if (remedy == Remedy::kLookUpAndRetry) coordinators_.erase(coordinator_for(message));
  // Under the second protocol a late request has an old epoch. A late InitProducerId only fences this producer.
  if (answer.may_arrive && open_ && sender_.protocol == TransactionProtocol::kFirst) unanswered_ = true;
}

void Transaction::on_success(const Message& message, const Answer& answer, Outbox& outbox) {
  if (const auto* find = std::get_if<FindCoordinator>(&message)) {
    coordinators_[{find->kind, find->key}] = answer.coordinator;
  } else if (std::holds_alternative<InitProducerId>(message)) {
    sender_.producer = answer.producer;
    if (is_transactional() && brokers_ <= kMostBrokersTakingTurns) sender_.protocol = answer.offered;
  } else if (const auto* partitions = std::get_if<AddPartitionsToTxn>(&message)) {
    outbox.join(partitions->partitions);
  } else if (const auto* added = std::get_if<AddOffsetsToTxn>(&message)) {
    groups_.insert(added->group);
  } else if (std::holds_alternative<TxnOffsetCommit>(message)) {
    offsets_.pop_front();
  } else {
    const ProducerId before = sender_.producer;
    if (sender_.protocol == TransactionProtocol::kSecond) sender_.producer = answer.producer;
    outbox.next_transaction(before, sender_.producer);
    open_ = commit_sent_ = false;
    groups_.clear();
    ending_.reset();
  }
}

void Transaction::check_deadline(Millis not_before, Millis now) const {
  const Attempts& finding = attempts_.front();
  for (std::size_t kind = 1; kind < attempts_.size(); ++kind) {
    const Attempts& attempts = attempts_.at(kind);
    if (!attempts.since || now <= std::max(*attempts.since, not_before) + timeout_ms_) continue;
    const std::string& problem = finding.problem.empty() ? attempts.problem : finding.problem;
    throw Error(
        kTimedOut, is_transactional() ? kDoing.at(kind) : "get a producer id",
        fmt::format("timed out after {} ms: {}", timeout_ms_, problem.empty() ? "no broker answered" : problem));
  }
}

std::optional<Millis> Transaction::next_retry(Millis now) const {
  std::optional<Millis> first;
  for (const Attempts& attempts : attempts_) {
    if (attempts.retry_at > now) first = std::min(first.value_or(attempts.retry_at), attempts.retry_at);
  }
  return first;
}

}  // namespace millrace::kafka::wire
