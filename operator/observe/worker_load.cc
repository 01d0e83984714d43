#include <algorithm>

#include "common/api/reader.h"
#include "common/api/topic_pattern.h"
#include "operator/model/json.h"
#include "operator/observe/reports.h"

namespace millrace::op {
namespace {

constexpr std::size_t kMaxTopics = 256 + api::TopicPattern::kMaxTopics;
constexpr std::size_t kMaxSubtopologies = 256;
constexpr std::int64_t kMaxTasks = 100'000;
constexpr double kMaxRate = 1e12;
constexpr double kMaxCores = 1024;

double amount_at(const Json& object, std::string_view path, double most) {
  const Json& value = at(object, path);
  return value.is_number() ? std::clamp(value.get<double>(), 0.0, most) : 0;
}

int small_count_at(const Json& object, std::string_view path) {
  return static_cast<int>(std::min(count_at(object, path).value_or(0), kMaxTasks));
}

TaskLoad read_task(const Json& task) {
  const std::string id = text_at(task, "id").substr(0, spec::kMaxTopicLength);
  return {.id = id,
          .subtopology = id.substr(0, id.rfind('_')),
          .arrival_rate = amount_at(task, "arrivalRate", kMaxRate),
          .repartitioned_rate = amount_at(task, "repartitionedRate", kMaxRate),
          .rate = amount_at(task, "rate", kMaxRate),
          .lag = count_at(task, "lag").value_or(0),
          .behind = at(task, "behind") == true,
          .busy = amount_at(task, "busy", 1),
          .cpu = amount_at(task, "cpu", 1),
          .quiet_ms = count_at(task, "quietMs").value_or(0),
          .timer_pending = at(task, "timerPending") == true};
}

// Positions that are incomplete would let an app sleep through the input that they leave out, so it is all or none.
TopicOffsets read_positions(const Json& inputs) {
  TopicOffsets positions;
  if (inputs.size() > kMaxTopics) return {};
  for (const Json& input : inputs) {
    const std::string topic = text_at(input, "topic");
    const std::optional<std::int64_t> position = count_at(input, "position");
    if ((spec::name_fault(topic, spec::kMaxTopicLength) && !api::TopicPattern::is_name(topic)) || !position) return {};
    positions[topic] = *position;
  }
  return positions;
}

void read_measurements(const Json& measured, WorkerLoad& load) {
  load.threads = std::max(1, small_count_at(measured, "threads"));
  if (const double limit = amount_at(measured, "cpuLimit", kMaxCores); limit >= 0.001) load.cpu_limit = limit;
  load.cpu = amount_at(measured, "cpu", kMaxCores);
  load.commit_wait = amount_at(measured, "commitWait", 1);
  load.commit_ms = count_at(measured, "commitMs").value_or(0);
  load.restore_ms = count_at(measured, "restoreMs").value_or(0);
  if (const double slowdown = amount_at(measured, "restoreSlowdown", 100); slowdown > 0)
    load.restore_slowdown = slowdown;
  for (const Json& task : at(measured, "tasks")) {
    if (std::ssize(load.tasks) < load.owned_tasks) load.tasks.push_back(read_task(task));
  }
  load.positions = read_positions(at(measured, "inputs"));
  for (const Json& link : at(measured, "repartitions")) {
    if (load.upstream.size() < kMaxSubtopologies) load.upstream[text_at(link, "to")].insert(text_at(link, "from"));
  }
}

}  // namespace

std::optional<WorkerLoad> parse_worker_load(std::string_view body, Millis now) {
  const Json status = Json::parse(body, nullptr, false);
  const std::string state = text_at(status, "state");
  if (state.empty()) return std::nullopt;
  WorkerLoad load{.draining = state == "draining",
                  .successor_wait_ms = count_at(status, "successorWaitMs"),
                  .moving = at(status, "tasksMoving") == true,
                  .total_tasks = small_count_at(status, "totalTasks"),
                  .standbys = small_count_at(status, "standbys"),
                  .seen_at = now};
  for (const Json& task : at(status, "tasks")) load.owned_tasks += text_at(task, "role") == "active" ? 1 : 0;
  read_measurements(at(status, "measured"), load);
  return load;
}

}  // namespace millrace::op
