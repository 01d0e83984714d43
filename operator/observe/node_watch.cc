#include "operator/observe/node_watch.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "operator/kube/watcher.h"

namespace millrace::op {
namespace {

Node read_node(const Json& object, const std::string& zone_label) {
  Node node{.zone = label(object, zone_label)};
  const Json& ready = condition(object, "Ready");
  if (!ready.is_null() && text_at(ready, "status") != "True") {
    node.not_ready_since = time_at(ready, "lastTransitionTime").value_or(0);
  }
  return node;
}

}  // namespace

bool most_are_lost(const Nodes& nodes) {
  const auto all = std::ssize(nodes);
  const auto lost =
      std::ranges::count_if(nodes, [](const auto& each) { return each.second.not_ready_since.has_value(); });
  return lost == all || (lost >= 3 && lost * 100 >= all * 55);
}

NodeWatch::NodeWatch(std::string zone_label, std::function<void(const ObjectName&)> on_change)
    : zone_label_(std::move(zone_label)), on_change_(std::move(on_change)) {}

void NodeWatch::start(Api& api, const std::stop_token& stop, std::vector<std::jthread>& threads) {
  threads.emplace_back([this, &api, stop] {
    follow(
        api, {kNodes}, stop, [&] { return relist(api); },
        [&](const std::string& type, Json& object) {
          record(name_of(object).name,
                 type == "DELETED" ? std::nullopt : std::optional(read_node(object, zone_label_)));
        });
  });
}

Nodes NodeWatch::read(const ObjectName& app, std::set<std::string> names) {
  Nodes found;
  const std::scoped_lock lock(mutex_);
  for (const std::string& name : names) {
    if (const auto node = nodes_.find(name); node != nodes_.end()) found.insert(*node);
  }
  for (auto& [name, node] : found) node.among_most_lost = node.not_ready_since && most_are_lost(nodes_);
  if (names.empty()) {
    readers_.erase(app);
  } else {
    readers_[app] = std::move(names);
  }
  return found;
}

std::string NodeWatch::relist(Api& api) {
  Nodes listed;
  std::string version =
      api.list({kNodes}, [&](Json& object) { listed[name_of(object).name] = read_node(object, zone_label_); });
  std::set<std::string> changed;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, node] : listed) {
      const auto before = nodes_.extract(name);
      if (before.empty() || before.mapped() != node) changed.insert(name);
    }
    for (const auto& [name, gone] : nodes_) changed.insert(name);
    nodes_ = std::move(listed);
  }
  announce(changed);
  return version;
}

void NodeWatch::record(const std::string& name, const std::optional<Node>& node) {
  {
    const std::scoped_lock lock(mutex_);
    const auto before = nodes_.extract(name);
    if (node) nodes_[name] = *node;
    if (!before.empty() && node == before.mapped()) return;  // As most of a kubelet's reports are.
  }
  announce({name});
}

void NodeWatch::announce(const std::set<std::string>& changed) {
  std::vector<ObjectName> apps;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [app, names] : readers_) {
      if (std::ranges::any_of(names, [&](const std::string& name) { return changed.contains(name); })) {
        apps.push_back(app);
      }
    }
  }
  for (const ObjectName& app : apps) on_change_(app);
}

}  // namespace millrace::op
