#pragma once

#include <vector>

#include "common/kafka/sink.h"
#include "worker/runtime/commit/changelog_output.h"
#include "worker/runtime/config/context.h"
#include "worker/runtime/tasks/routed_topics.h"

namespace millrace::runtime {

// Writes one task's results.
class TaskOutput final : public topology::Output {
 public:
  TaskOutput(const Context& context, const AppTopics& topics, const assignment::TaskId& task, kafka::Sink& producer,
             RoutedTopics& routed, const ChangelogOutput& changelogs);

  void send(std::size_t output, const topology::OutputRecord& record) override;
  [[nodiscard]] int partitions(std::size_t output) const override { return outputs_[output].partitions; }
  void route(const std::string& topic) override;
  [[nodiscard]] std::size_t max_entry_bytes(std::size_t store) const override;

  // In the open transaction.
  [[nodiscard]] std::size_t sent_bytes() const { return sent_bytes_; }

  // Of the records for sorted topics, in all.
  [[nodiscard]] std::uint64_t sorted_bytes() const { return sorted_bytes_; }

  // What is sent from now on belongs to the next transaction.
  void seal();

  // Takes up the outputs' partitions and settings. The producer must know of every partition.
  void follow_topics(const AppTopics& topics);

 private:
  struct Destination {
    std::string name;
    kafka::TopicHandle topic = nullptr;
    int partitions = 0;
    TopicSettings settings;
    bool sorted = false;
  };

  void require_timely(const Destination& to, Millis timestamp);

  const TimeSource& clock_;
  kafka::Sink& producer_;
  RoutedTopics& routed_;
  const ChangelogOutput& changelogs_;
  std::vector<Destination> outputs_;  // The last is the topic that `route` has named.
  unsigned keyless_turn_;             // Records without a key share a partition for one commit, to fill batches.
  Millis now_ = 0;                    // The wall clock when it was last read.
  std::size_t sent_bytes_ = 0;
  std::uint64_t sorted_bytes_ = 0;
};

}  // namespace millrace::runtime
