#include "worker/admin/takeover.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "worker/runtime/config/settings.h"
#include "worker/runtime/group/admission_rules.h"

namespace millrace::runtime {
namespace {

using assignment::AppRecord;

void fence(const WorkerOptions& options, const std::string& transactional_id) {
  kafka::Producer producer(control_producer_config(options, transactional_id), kRequestTimeoutMs);
  kafka::Producer::init_transactions(std::array{&producer});
}

}  // namespace

void await_no_workers(kafka::Admin& admin, const WorkerOptions& options, Millis until) {
  for (;; std::this_thread::sleep_for(kMaintenancePause)) {
    const std::set<std::string> members = admin.group_members(options.application_id);
    if (members.empty()) return;
    if (steady_clock_ms() < until) continue;
    throw Fatal("WorkersRunning",
                fmt::format("group {} still has {} member{}, such as {}; stop every worker first. One that was killed "
                            "stays for its session time-out, which --wait can cover",
                            options.application_id, members.size(), members.size() > 1 ? "s" : "", *members.begin()));
  }
}

std::string loader_id(const WorkerOptions& options, int number) {
  return fmt::format("{}-loader-{}", options.application_id, number);
}

AppRecord shut_out_workers(kafka::Admin& admin, ControlEditor& editor, AppRecord record, const WorkerOptions& options) {
  const bool was_unfinished = !editor.state().app->unfinished.empty();
  record = editor.commit(std::move(record));
  await_no_workers(admin, options, steady_clock_ms() + options.session_timeout_ms + kMaintenancePatienceMs);
  // A worker that is paused or cut off has left the group, but may yet finish a transaction.
  fence(options, options.application_id + "-planner");
  for (int number = 0; was_unfinished && number < kMaxLoaders; ++number) fence(options, loader_id(options, number));
  editor.read();
  for (const auto& [instance, worker] : editor.state().assignment.workers) {
    for (const std::string& id : worker.transactional_ids) fence(options, id);
  }
  return record;
}

void delete_topics(kafka::Admin& admin, const std::set<std::string>& topics) {
  admin.delete_topics(topics);
  // Until every broker knows, a worker could take a deleted topic for its own.
  for (const Millis end = steady_clock_ms() + kRequestTimeoutMs; !admin.describe_topics(topics).empty();) {
    if (steady_clock_ms() > end) throw kafka::Error(RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT, "delete topics");
    std::this_thread::sleep_for(kMaintenancePause / 4);
  }
}

std::set<std::string> delete_own_topics(kafka::Admin& admin, const AppRecord& record, const WorkerOptions& options) {
  std::set<std::string> topics = record.description.own_topics;
  std::erase_if(topics, [&](const std::string& topic) { return !has_own_name(topic, options.application_id); });
  delete_topics(admin, topics);
  return topics;
}

std::vector<assignment::ControlRecord> fresh_control(const assignment::ControlState& control) {
  std::vector<assignment::ControlRecord> records = assignment::tombstones(control);
  records.push_back(assignment_record(assignment::Assignment{.epoch = control.assignment.epoch + 1}));
  return records;
}

}  // namespace millrace::runtime
