#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "operator/kube/api.h"
#include "operator/model/node.h"

namespace millrace::op {

// By the rule with which Kubernetes slows or stops its own evictions: none is ready, or at least three and 55% are not.
bool most_are_lost(const Nodes& nodes);

// Follows the cluster's nodes, and tells the apps that have read one when it changes. Threads may share one instance.
class NodeWatch {
 public:
  NodeWatch(std::string zone_label, std::function<void(const ObjectName& app)> on_change);

  // Adds a thread that follows the server until `stop`.
  void start(Api& api, const std::stop_token& stop, std::vector<std::jthread>& threads);

  // The nodes with these names, but for those that it does not know. `on_change` gets the app whenever one of them
  // changes, until the next call. With no names, it forgets the app.
  Nodes read(const ObjectName& app, std::set<std::string> names);

 private:
  std::string relist(Api& api);
  void record(const std::string& name, const std::optional<Node>& node);
  void announce(const std::set<std::string>& changed);

  std::string zone_label_;
  std::function<void(const ObjectName&)> on_change_;
  std::mutex mutex_;
  Nodes nodes_;                                          // Guarded by mutex_.
  std::map<ObjectName, std::set<std::string>> readers_;  // Guarded by mutex_.
};

}  // namespace millrace::op
