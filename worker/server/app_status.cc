#include "worker/server/app_status.h"

#include <nlohmann/json.hpp>

#include "worker/runtime/config/status.h"
#include "worker/server/drops.h"

namespace millrace::server {
namespace {

using assignment::InstanceId;
using nlohmann::json;

struct Heard {
  json worker = json::object();
  std::map<std::pair<std::string, std::string>, json> tasks;  // By id and role.
  runtime::DropCounts dropped;
  Steps steps;
};

Heard unreachable(const std::string& why) {
  Heard heard;
  heard.worker["state"] = "unreachable";
  heard.worker["problem"] = {{"reason", "Unreachable"}, {"message", why}};
  return heard;
}

Heard read_answer(const InstanceId& asked, const StatusAnswer& answer) {
  if (!answer.failure.empty()) return unreachable(answer.failure);
  try {
    const json status = json::parse(answer.body);
    // One that waits to join again has no worker instance, and says what it waits for.
    if (const auto instance = status.at("incarnation").get<std::string>(); !instance.empty() && instance != asked) {
      return unreachable("it has ended, and " + instance + " has its address");
    }
    Heard heard;
    for (const char* field : {"name", "state", "leader"}) heard.worker[field] = status.at(field);
    for (const char* field : {"problem", "dataClient"}) {
      if (status.contains(field)) heard.worker[field] = status.at(field);
    }
    if (status.contains("dropped")) add_drops(heard.dropped, status.at("dropped").dump());
    if (status.contains("steps")) add_steps(heard.steps, status.at("steps").dump());
    for (json task : status.at("tasks")) {
      const std::pair key(task.at("id").get<std::string>(), task.at("role").get<std::string>());
      if (task.contains("dropped")) add_drops(heard.dropped, task.at("dropped").dump());
      task.erase("id");
      task.erase("role");
      heard.tasks[key] = std::move(task);
    }
    return heard;
  } catch (const json::exception&) {
    return unreachable("what answers at its address is not a worker");
  }
}

void add_placement(json& worker, const assignment::WorkerInfo& info) {
  worker["name"] = info.name;
  if (!info.endpoint.empty()) worker["endpoint"] = info.endpoint;
  if (!info.node.empty()) worker["node"] = info.node;
  if (!info.zone.empty()) worker["zone"] = info.zone;
}

json copy_on(const Heard& heard, const std::string& task, const std::string& role) {
  json copy;
  if (const auto found = heard.tasks.find({task, role}); found != heard.tasks.end()) {
    copy = found->second;
  } else {
    copy["state"] = heard.worker.at("state") == "unreachable" ? "unknown" : "starting";
  }
  copy["worker"] = heard.worker.value("name", "");
  return copy;
}

json task_object(const std::string& id, const assignment::TaskAssignment& assigned,
                 const std::map<InstanceId, Heard>& all) {
  json task = {{"id", id}, {"standbys", json::array()}};
  if (all.contains(assigned.owner) && !assigned.owner.empty())
    task["owner"] = copy_on(all.at(assigned.owner), id, "active");
  if (all.contains(assigned.successor) && !assigned.successor.empty()) {
    task["successor"] = copy_on(all.at(assigned.successor), id, "standby");
  }
  for (const InstanceId& standby : assigned.standbys) {
    if (all.contains(standby)) task["standbys"].push_back(copy_on(all.at(standby), id, "standby"));
  }
  return task;
}

// A sum without one of the tasks would understate the lag.
std::optional<std::int64_t> total_lag(const json& tasks) {
  if (tasks.empty()) return std::nullopt;
  std::int64_t lag = 0;
  for (const json& task : tasks) {
    if (!task.contains("owner") || !task.at("owner").contains("lag")) return std::nullopt;
    lag += task.at("owner").at("lag").get<std::int64_t>();
  }
  return lag;
}

json total_drops(const std::map<InstanceId, Heard>& all) {
  runtime::DropCounts totals;
  for (const auto& [instance, heard] : all) {
    for (const auto& [cause, records] : heard.dropped) totals[cause] += records;
  }
  return json::parse(drops_json(totals));
}

Steps total_steps(const std::map<InstanceId, Heard>& all) {
  Steps totals;
  for (const auto& [instance, heard] : all) add_steps(totals, steps_json(heard.steps));
  return totals;
}

}  // namespace

Steps app_steps(const std::map<InstanceId, StatusAnswer>& answers) {
  std::map<InstanceId, Heard> all;
  for (const auto& [instance, answer] : answers) all[instance] = read_answer(instance, answer);
  return total_steps(all);
}

std::string app_status_json(const std::string& application_id, const assignment::Assignment& assignment,
                            const std::map<InstanceId, StatusAnswer>& answers) {
  json app = {{"applicationId", application_id}, {"workers", json::array()}, {"tasks", json::array()}};
  std::map<InstanceId, Heard> all;
  for (const auto& [instance, answer] : answers) {
    Heard& heard = all[instance] = read_answer(instance, answer);
    if (assignment.workers.contains(instance)) add_placement(heard.worker, assignment.workers.at(instance));
    app["workers"].push_back(heard.worker);
  }
  for (const auto& [task, assigned] : assignment.tasks)
    app["tasks"].push_back(task_object(to_string(task), assigned, all));
  if (const std::optional<std::int64_t> lag = total_lag(app["tasks"])) app["lag"] = *lag;
  if (json dropped = total_drops(all); !dropped.empty()) app["dropped"] = std::move(dropped);
  if (const Steps steps = total_steps(all); !steps.empty()) app["steps"] = json::parse(steps_json(steps));
  return app.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace millrace::server
