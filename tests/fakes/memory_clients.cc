#include "tests/fakes/memory_clients.h"

#include <array>

namespace millrace::fakes {

const char* to_string(Request request) {
  constexpr std::array kNames{"AddPartitionsToTxn", "Produce",     "AddOffsetsToTxn", "TxnOffsetCommit", "EndTxn",
                              "Metadata",           "ListOffsets", "OffsetFetch",     "DeleteRecords"};
  return kNames.at(static_cast<std::size_t>(request));
}

std::unique_ptr<kafka::Source> MemoryClients::make_source(const kafka::Config& /*config*/) {
  return make_memory_source(broker_, time_, network_);
}

std::unique_ptr<kafka::Sink> MemoryClients::make_sink(const kafka::Config& config, Millis timeout_ms) {
  return make_memory_sink(broker_, time_, network_, config, timeout_ms);
}

void MemoryClients::query(Request request, const std::function<void()>& ask) {
  const Delivery delivery = network_.deliver(request);
  time_.run_for(delivery.request_ms);
  if (network_.is_down() || delivery.kind == Delivery::Kind::kUnanswered ||
      delivery.kind == Delivery::Kind::kArrivesLate) {
    throw kafka::Error(kafka::kTimedOut, std::string("get an answer to ") + to_string(request));
  }
  ask();
  time_.run_for(delivery.answer_ms);
}

std::map<std::string, kafka::TopicIdentity> MemoryClients::describe_topics(const std::set<std::string>& names) {
  std::map<std::string, kafka::TopicIdentity> found;
  if (!names.empty()) query(Request::kMetadata, [&] { found = broker_.describe_topics(names); });
  return found;
}

std::set<std::string> MemoryClients::topic_names() {
  std::set<std::string> names;
  query(Request::kMetadata, [&] { names = broker_.topic_names(); });
  return names;
}

kafka::Offsets MemoryClients::list_offsets(const std::set<kafka::Partition>& partitions, kafka::Boundary boundary) {
  kafka::Offsets found;
  if (!partitions.empty()) query(Request::kListOffsets, [&] { found = broker_.list_offsets(partitions, boundary); });
  return found;
}

kafka::CommittedOffsets MemoryClients::committed_offsets(const std::string& group,
                                                         const std::set<kafka::Partition>& partitions, bool stable) {
  kafka::CommittedOffsets found;
  query(Request::kOffsetFetch, [&] { found = broker_.committed_offsets(group, partitions, stable); });
  return found;
}

void MemoryClients::delete_records_before(const kafka::Offsets& offsets) {
  if (!offsets.empty()) query(Request::kDeleteRecords, [&] { broker_.delete_records_before(offsets); });
}

}  // namespace millrace::fakes
