#pragma once

#include <atomic>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/kafka/client.h"
#include "common/kafka/cluster.h"

namespace millrace::kafka {

struct NewTopic {
  std::string name;
  int partitions = 0;
  Config config;
};

// Administrative requests, on a handle that never fetches, so none waits behind a long poll. Threads may share it.
// Every call blocks for at most `timeout_ms`, and throws Error if any part of it fails.
class Admin final : public ClusterQueries {
 public:
  Admin(const Config& config, Millis timeout_ms)
      : config_(config), client_(RD_KAFKA_PRODUCER, config), timeout_ms_(timeout_ms) {}

  std::string cluster_id() { return client_.cluster_id(timeout_ms_); }

  // Throws if any client with these brokers and credentials is being refused for good. It asks nothing.
  void require_accepted();

  std::map<std::string, TopicIdentity> describe_topics(const std::set<std::string>& names) override;

  std::set<std::string> topic_names() override;
  std::map<std::string, TopicConfig> topic_configs(const std::set<std::string>& names) override;

  // Sets all of these or none, and leaves other settings alone. Brokers learn of it a moment after this returns.
  void alter_topic_config(const std::string& topic, const Config& config);

  // A note for the client's holder, of having applied its user's topic settings. Nothing here reads it.
  [[nodiscard]] bool has_configured_topics() const { return configured_topics_; }
  void note_topics_configured() { configured_topics_ = true; }

  // A topic that exists already is no error. Without `replication_factor`, the broker's is used.
  void create_topics(const std::vector<NewTopic>& topics, std::optional<int> replication_factor);

  // Throws as `create_topics` would, and creates nothing.
  void validate_topic(const NewTopic& topic, std::optional<int> replication_factor);

  // A topic that does not exist is no error.
  void delete_topics(const std::set<std::string>& names);

  Offsets list_offsets(const std::set<Partition>& partitions, Boundary boundary) override;

  // Of the first record with that timestamp or a later one; the stable end where there is none.
  Offsets offsets_at(const std::set<Partition>& partitions, Millis timestamp);

  CommittedOffsets committed_offsets(const std::string& group, const std::set<Partition>& partitions,
                                     bool stable = true) override;

  // The client ids of the group's members.
  std::set<std::string> group_members(const std::string& group);

  // With its offsets. It must have no members. A group that does not exist is no error.
  void delete_group(const std::string& group);

  void delete_records_before(const Offsets& offsets) override;

 private:
  class Request;

  void request_topics(const std::vector<NewTopic>& topics, std::optional<int> replication_factor, bool validate_only);

  // `position` is a timestamp or an rd_kafka_OffsetSpec_t. Partitions with no such offset are left out.
  Offsets find_offsets(const std::set<Partition>& partitions, std::int64_t position, bool committed_only);

  // Calls `ask` with a Request for a group's coordinator.
  template <typename Ask>
  auto ask_coordinator(const std::string& group, Ask ask);

  Config config_;
  Client client_;
  Millis timeout_ms_;
  std::atomic<bool> configured_topics_ = false;
  std::mutex coordinator_mutex_;
  std::optional<Client> coordinator_client_;  // Guarded by coordinator_mutex_, as is the count.
  int coordinator_failures_ = 0;
};

}  // namespace millrace::kafka
