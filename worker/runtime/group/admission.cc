#include "worker/runtime/group/admission.h"

#include <fmt/format.h>

#include <map>
#include <random>
#include <thread>

#include "common/api/compatibility.h"
#include "common/base/log.h"
#include "common/kafka/diagnosis.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/group/control_editor.h"
#include "worker/runtime/topics/input_starts.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

using assignment::AppRecord;

// Workers that start together fence each other's edits, until one has written what they all would.
constexpr int kEditAttempts = 4;
constexpr std::chrono::milliseconds kEditPause{150};

bool has_recorded(kafka::Admin& admin, const std::string& application_id, const std::string& topic,
                  WorkerOptions options) {
  options.application_id = application_id;
  try {
    return read_app_record(admin, options).description.own_topics.contains(topic);
  } catch (const kafka::Error& error) {
    if (error.code() == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) return false;
    throw;
  }
}

// The record as it must be for this version to run.
AppRecord judge(kafka::Admin& admin, const AppRecord& record, const topology::Layout& layout,
                const api::TopologyDescription& version, const WorkerOptions& options) {
  require_no_maintenance(record);
  if (const auto why = api::why_incompatible(record.description, version)) throw Fatal("IncompatibleState", *why);
  require_unclaimed(admin, version, record, options);
  const auto other_tasks = record.revision == 0 ? std::nullopt : api::why_other_tasks(record.description, version);
  if (other_tasks && !admin.group_members(options.application_id).empty()) {
    throw TryAgain("OtherTasksRunning",
                   fmt::format("workers of a version with other tasks are running (here, {}); this one starts once "
                               "they have all stopped",
                               *other_tasks));
  }
  AppRecord wanted = with_version(with_key_forms(record, layout), version, options);
  wanted.first_reads = first_reads(admin, layout, record.first_reads, wall_clock_ms());
  return wanted;
}

AppRecord enter(kafka::Admin& admin, const topology::Layout& layout, const api::TopologyDescription& version,
                const WorkerOptions& options) {
  ControlEditor editor(admin, options);
  const AppRecord& current = *editor.state().app;
  AppRecord wanted = judge(admin, current, layout, version, options);
  if (wanted == current) return wanted;
  if (wanted.generation.empty()) wanted.generation = new_generation();
  return editor.commit(std::move(wanted));
}

}  // namespace

void require_allowed(const topology::Layout& layout, const WorkerOptions& options) {
  if (const auto why = api::why_forbidden(topology::topic_use(layout), options.policies)) {
    throw Fatal("PolicyViolation", *why);
  }
}

Past read_past(kafka::Admin& admin, const topology::Layout& layout, const WorkerOptions& options) {
  require_allowed(layout, options);
  std::map<std::string, std::string> stores;  // By changelog.
  std::set<std::string> changelogs;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const state::StoreDefinition& store : part.stores) {
      if (store.logged) stores[*changelogs.insert(changelog_topic(options.application_id, store)).first] = store.name;
    }
  }
  // Before the record, since the app records a changelog before it makes it.
  const auto existing = admin.describe_topics(changelogs);
  AppRecord record = read_app_record(admin, options);

  std::set<kafka::Partition> unrecorded;
  for (const auto& [topic, identity] : existing) {
    if (record.description.stores.contains(stores.at(topic))) continue;
    for (int index = 0; index < identity.partitions; ++index) unrecorded.insert({topic, index});
  }
  std::set<std::string> taken_over;
  if (!unrecorded.empty()) {
    for (const auto& [partition, end] : admin.list_offsets(unrecorded, kafka::Boundary::kHighWatermark)) {
      if (end > 0) taken_over.insert(stores.at(partition.topic));
    }
  }
  topology::KeyHistory keys = key_history(record, std::move(taken_over));
  return {std::move(record), std::move(keys)};
}

AppRecord admit(kafka::Admin& admin, const topology::Layout& layout, AppRecord record, const WorkerOptions& options) {
  const std::string& id = options.application_id;
  api::TopologyDescription version = topology::description_of(layout, id);
  require_no_maintenance(record);
  version =
      with_partitions(version, required_topics(layout, id, admin.describe_topics(topics_of(layout, id))).fingerprint);
  for (int attempt = 1; judge(admin, record, layout, version, options) != record; ++attempt) {
    try {
      return enter(admin, layout, version, options);
    } catch (const kafka::Error& error) {
      if (attempt == kEditAttempts || kafka::diagnose(error)) throw;
      log::debug("admission: {}", error.what());
    }
    std::this_thread::sleep_for(kEditPause * attempt);
    record = read_app_record(admin, options);
  }
  return record;
}

void require_unclaimed(kafka::Admin& admin, const api::TopologyDescription& version, const AppRecord& record,
                       const WorkerOptions& options) {
  std::set<std::string> unrecorded = version.own_topics;
  std::erase_if(unrecorded, [&](const std::string& topic) { return record.description.own_topics.contains(topic); });
  for (const auto& [topic, identity] : admin.describe_topics(unrecorded)) {
    for (std::size_t dash = topic.find('-', 1); dash < topic.rfind('-'); dash = topic.find('-', dash + 1)) {
      const std::string other = topic.substr(0, dash);
      if (other == options.application_id || !has_recorded(admin, other, topic, options)) continue;
      throw Fatal("TopicTaken", fmt::format("topic {} belongs to the app {}; rename the store or step that would use "
                                            "it, or choose another applicationId",
                                            topic, other));
    }
  }
}

std::string new_generation() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace millrace::runtime
