#include "worker/runtime/group/admission_rules.h"

#include <fmt/format.h>

#include <utility>

#include "common/api/lineage.h"
#include "common/api/store_comparison.h"
#include "worker/runtime/config/errors.h"

namespace millrace::runtime {

using assignment::AppRecord;

namespace {

constexpr const char* kStartedMeanwhile = "another version of the app was started while this worker was starting";

void take_lineage(const api::TopologyDescription& description, topology::KeyHistory& history) {
  history.stored_as.clear();
  history.fills.clear();
  for (const std::string& name : api::live_stores(description)) {
    const api::Lineage& lineage = description.stores.at(name).lineage;
    if (!lineage.stored_as.empty()) history.stored_as[name] = lineage.stored_as;
    if (!lineage.fill.empty()) history.fills[name] = lineage.fill;
  }
}

}  // namespace

api::TopologyDescription with_partitions(api::TopologyDescription version,
                                         const assignment::TopologyFingerprint& fingerprint) {
  for (auto& [name, part] : version.subtopologies) {
    part.partitions = fingerprint.subtopologies.at(name).partitions;
    for (const std::string& store : part.stores) version.stores.at(store).partitions = part.partitions;
  }
  return version;
}

AppRecord with_version(AppRecord record, const api::TopologyDescription& version, const WorkerOptions& options) {
  record.description = api::with_past(record.description, version);
  record.topology.clear();
  record.finishing.clear();
  record.finishing_ends.clear();
  for (const auto& [name, part] : version.subtopologies) record.subtopologies.insert(name);
  if (options.snapshots) record.snapshot_urls.insert(snapshot_url(options));
  return record;
}

topology::KeyHistory key_history(const AppRecord& record, std::set<std::string> taken_over) {
  topology::KeyHistory history{.canonical_stores = record.canonical_stores, .spelt_stores = std::move(taken_over)};
  for (const auto& [name, part] : record.description.subtopologies) {
    for (const auto& [topic, input] : part.inputs) history.inputs.insert(topic);
  }
  for (const auto& [name, store] : record.description.stores) {
    if (!record.canonical_stores.contains(name)) history.spelt_stores.insert(name);
  }
  take_lineage(record.description, history);
  return history;
}

topology::KeyHistory history_for(const api::TopologyDescription& version, const AppRecord& record,
                                 const std::set<std::string>& unmissed, std::set<std::string> taken_over) {
  const api::Change change = api::compare(record.description, version, unmissed);
  topology::KeyHistory history = key_history(under_new_names(record, change), std::move(taken_over));
  take_lineage(api::with_lineage(record.description, version, change, record.generation), history);
  for (const auto& [topic, passage] : record.description.passages) {
    if (!version.passages.contains(topic)) history.repartitioned.insert(passage.sources.begin(), passage.sources.end());
  }
  return history;
}

AppRecord under_new_names(AppRecord record, const api::Change& change) {
  const AppRecord before = record;
  for (const auto& [name, store] : change.stores) {
    if (store.from == name || store.outcome == api::StoreChange::Outcome::kRemoved) continue;
    record.description.stores.erase(name);
    record.canonical_stores.erase(name);
    if (store.from.empty()) continue;
    record.description.stores[name] = before.description.stores.at(store.from);
    if (before.canonical_stores.contains(store.from)) record.canonical_stores.insert(name);
  }
  return record;
}

void require_same_lineage(const api::TopologyDescription& planned, const api::TopologyDescription& wanted) {
  topology::KeyHistory one;
  topology::KeyHistory other;
  take_lineage(planned, one);
  take_lineage(wanted, other);
  if (one != other) throw TryAgain("Superseded", kStartedMeanwhile);
}

AppRecord with_key_forms(AppRecord record, const topology::Layout& layout) {
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const state::StoreDefinition& store : part.stores) {
      if (layout.spelt_stores.contains(store.name)) continue;
      if (record.canonical_stores.insert(store.name).second && record.description.stores.contains(store.name)) {
        throw TryAgain("Superseded", kStartedMeanwhile);
      }
    }
  }
  return record;
}

void require_no_maintenance(const AppRecord& record) {
  if (record.unfinished.empty()) return;
  throw TryAgain("Maintenance", fmt::format("`millrace {0}` has begun on this app and not finished; if it is no longer "
                                            "running, run `millrace {0}` again",
                                            record.unfinished));
}

void require_still_admitted(const AppRecord& admitted, const AppRecord& record) {
  if (record.revision <= admitted.revision) return;
  require_no_maintenance(record);
  const api::Change change = api::compare(record.description, admitted.description);
  if (record.generation == admitted.generation && record.finishing == admitted.finishing &&
      record.finishing_ends == admitted.finishing_ends && !change.why_all_stop && !change.refusal()) {
    require_same_lineage(admitted.description, record.description);
    return;
  }
  throw TryAgain("Superseded", "the app was reset, or another version of it was started, while this worker was away");
}

std::string snapshot_url(const WorkerOptions& options) {
  if (!options.snapshots) return "";
  return options.snapshots->url.substr(0, options.snapshots->url.find_last_not_of('/') + 1);
}

bool has_own_name(const std::string& topic, const std::string& application_id) {
  return topic.starts_with(application_id + "-") && (topic.ends_with("-changelog") || topic.ends_with("-repartition"));
}

}  // namespace millrace::runtime
