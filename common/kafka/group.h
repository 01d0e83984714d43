#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "common/kafka/consumer.h"

namespace millrace::kafka {

// A place in a consumer group that subscribes to a topic of one partition, and reads nothing. Whoever is given the
// partition leads. Heartbeats go on by themselves; destroying it leaves the group, if that takes under 2 s.
class GroupMembership {
 public:
  // `wakeup` is signalled when `poll` has something to do.
  GroupMembership(const Config& config, const std::string& topic, Wakeup& wakeup);
  ~GroupMembership();
  GroupMembership(const GroupMembership&) = delete;
  GroupMembership& operator=(const GroupMembership&) = delete;

  // Takes part in rebalances. Throws Error if the broker will not have this member.
  void poll();

  // Leaves the group, and joins again once another member has had the time to take the partition.
  void step_down();

  [[nodiscard]] bool joined() const { return client_.joined; }
  [[nodiscard]] bool leads() const { return client_.leads; }

 private:
  static void on_rebalance(rd_kafka_t* handle, rd_kafka_resp_err_t event, rd_kafka_topic_partition_list_t* partitions,
                           void* client);

  struct Member : Client {
    using Client::Client;
    bool joined = false;
    bool leads = false;
  };

  void join();
  void leave();
  void end_callbacks();

  std::string topic_;
  std::optional<Millis> rejoin_at_;
  std::atomic<bool> leave_answered_ = false;  // Set on librdkafka's threads.
  Member client_;
  std::optional<Queue> events_;
};

}  // namespace millrace::kafka
