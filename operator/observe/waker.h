#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "common/kafka/security.h"
#include "operator/model/load.h"
#include "operator/model/resource.h"

namespace millrace::op {

// Asks Kafka where the topics of sleeping apps end, outside reconcile. Apps with equal brokers and credentials share a
// connection and its requests. Each connection has its own thread, so a broker that never answers delays no other.
// Threads may share one instance.
class Waker {
 public:
  // Apps that would need another are refused.
  static constexpr std::size_t kMaxConnections = 512;
  static constexpr std::ptrdiff_t kMaxConnectionsOfNamespace = 32;

  struct Watch {
    std::string bootstrap_servers;
    kafka::Security security;
    // The name of an api::TopicPattern among them stands for the other topics that it matches, and its end is how many
    // of those have had records.
    std::set<std::string> topics;
    std::string obstacle;  // If set, nothing is asked and this is the error: a Secret is missing, say.
    std::string application_id;
  };

  // `on_change` is called when an app's ends differ from the last ones.
  explicit Waker(std::function<void(const ObjectName& app)> on_change);
  ~Waker();
  Waker(const Waker&) = delete;
  Waker& operator=(const Waker&) = delete;

  // Without topics, the app is forgotten. It never waits for a broker.
  void track(const ObjectName& app, const Watch& watch);

  // Empty until the broker has been asked about the topics that were last tracked.
  [[nodiscard]] std::optional<InputEnds> ends(const ObjectName& app) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::op
