#pragma once

#include <vector>

#include "common/kafka/producer.h"
#include "worker/runtime/context.h"

namespace millrace::runtime {

// Writes one task's results and changelog records, and notes where its changelogs have got to.
class TaskOutput final : public topology::Output, public state::ChangelogWriter {
 public:
  // `results` and `changelogs` are one producer under exactlyOnce. Neither may deliver a record after this is gone.
  TaskOutput(const Context& context, const assignment::TaskId& task, const state::TaskState& state,
             kafka::Producer& results, kafka::Producer& changelogs);

  void send(std::size_t output, const topology::OutputRecord& record) override;
  [[nodiscard]] int partitions(std::size_t output) const override { return outputs_[output].partitions; }
  [[nodiscard]] std::size_t max_entry_bytes(std::size_t store) const override;
  void write(std::size_t store, const state::ChangelogRecord& record) override;

  // Since the last commit.
  [[nodiscard]] bool wrote() const { return wrote_; }

  // Of the records for sorted topics, in all.
  [[nodiscard]] std::uint64_t sorted_bytes() const { return sorted_bytes_; }
  // Call once the transaction has committed. Returns the stores' positions after it.
  std::span<const state::StorePosition> committed();

 private:
  struct Destination {
    std::string name;
    rd_kafka_topic_t* topic = nullptr;
    int partitions = 0;
    TopicSettings settings;
    bool sorted = false;
  };

  static Destination destination(const Context& context, kafka::Producer& producer, const std::string& topic);

  const std::vector<state::StoreDefinition>& stores_;
  int partition_;
  kafka::Producer& results_;
  kafka::Producer& changelog_producer_;
  std::vector<Destination> outputs_;
  std::vector<Destination> changelogs_;  // By store.
  std::vector<state::StorePosition> positions_;
  unsigned keyless_turn_;  // Records without a key share a partition for one commit, to fill batches.
  bool wrote_ = false;
  std::uint64_t sorted_bytes_ = 0;
};

}  // namespace millrace::runtime
