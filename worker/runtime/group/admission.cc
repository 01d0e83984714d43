#include "worker/runtime/group/admission.h"

#include <fmt/format.h>

#include <list>
#include <map>
#include <optional>
#include <random>
#include <ranges>
#include <thread>
#include <utility>
#include <vector>

#include "common/api/lineage.h"
#include "common/base/log.h"
#include "common/kafka/diagnosis.h"
#include "worker/plan/names.h"
#include "worker/plan/topology_description.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/config/settings.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/group/control_editor.h"
#include "worker/runtime/group/missed_input.h"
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

// A worker that is paused or cut off has left the group, but may yet finish a transaction.
void fence_workers(const assignment::Assignment& assignment, const WorkerOptions& options) {
  std::list<kafka::Producer> producers;
  std::vector<kafka::Producer*> pointers;
  for (const auto& [instance, worker] : assignment.workers) {
    for (const std::string& id : worker.transactional_ids) {
      pointers.push_back(&producers.emplace_back(control_producer_config(options, id), kRequestTimeoutMs));
    }
  }
  if (!pointers.empty()) kafka::Producer::init_transactions(pointers);
}

void tell(const api::Change& change) {
  for (const auto& [name, store] : change.stores) {
    using Outcome = api::StoreChange::Outcome;
    if (store.outcome == Outcome::kStartsEmpty) log::warn("store {} starts empty", name);
    if (store.outcome == Outcome::kRemoved)
      log::warn("store {} is removed{}{}", name, store.why.empty() ? "" : ", and ", store.why);
    if (store.outcome == Outcome::kFilled) log::info("store {} will be filled {}", name, store.why);
    if (store.outcome == Outcome::kKept && !store.why.empty()) log::info("store {} is kept: {}", name, store.why);
  }
}

class Admission {
 public:
  Admission(kafka::Admin& admin, const topology::Graph& graph, const Leftovers& leftovers, const WorkerOptions& options)
      : admin_(admin), graph_(graph), leftovers_(leftovers), options_(options) {
    const topology::Layout& layout = graph.layout();
    const auto existing = admin.describe_topics(topics_of(layout, id()));
    version_ = with_partitions(topology::description_of(graph), required_topics(layout, id(), existing).fingerprint);
  }

  // Whether this version may run under the record as it is.
  bool suits(const AppRecord& record) { return judge(record, nullptr) == record; }

  const api::Change& check(const AppRecord& record) {
    require_no_maintenance(record);
    decide(record);
    require_unclaimed(admin_, version_, record, options_);
    return change_;
  }

  AppRecord enter() {
    ControlEditor editor(admin_, options_);
    const AppRecord current = *editor.state().app;
    AppRecord wanted = judge(current, &editor.state().assignment).value();
    if (wanted == current) return wanted;
    if (wanted.generation.empty()) wanted.generation = new_generation();
    wanted = editor.commit(std::move(wanted));
    if (wanted.finishing.empty() && !current.description.subtopologies.empty()) tell(change_);
    return wanted;
  }

 private:
  [[nodiscard]] const std::string& id() const { return options_.application_id; }

  // The record as it must be for this worker to run. `last` is the assignment, for a caller that has the right to edit.
  // Without it, the result is empty if workers would have to be fenced.
  std::optional<AppRecord> judge(const AppRecord& record, const assignment::Assignment* last) {
    check(record);
    if (record.revision == 0 || (!change_.why_all_stop && !options_.only_finishes)) return recorded(record);

    if (!admin_.group_members(id()).empty()) {
      if (!record.finishing.empty() && leftovers_.can_help(record)) return record;
      throw TryAgain("OtherTasksRunning",
                     fmt::format("workers of a version with other tasks are running (here, {}); this one starts once "
                                 "they have all stopped",
                                 change_.why_all_stop.value_or("this one reads no input")));
    }
    if (last == nullptr) return std::nullopt;
    fence_workers(*last, options_);
    decide(record);  // The offsets are final only now.
    AppRecord wanted = record;
    leftovers_.plan(wanted, change_);
    if (!wanted.finishing.empty()) return wanted;
    wanted = recorded(record);
    if (options_.only_finishes) leftovers_.plan(wanted, api::compare(wanted.description, {}));
    return wanted;
  }

  void decide(const AppRecord& record) {
    change_ = api::compare(record.description, version_, unmissed_stores(admin_, record.description, version_, id()));
    if (const auto why = change_.refusal()) throw Fatal("IncompatibleState", *why);
  }

  AppRecord recorded(const AppRecord& record) {
    const api::TopologyDescription next = api::with_lineage(record.description, version_, change_, record.generation);
    require_same_lineage(version_, next);
    AppRecord wanted = with_version(record, next, options_);
    wanted.canonical_stores = with_key_forms(under_new_names(record, change_), graph_.layout()).canonical_stores;
    wanted.topology = graph_.options().topology_json;
    wanted.first_reads = first_reads(admin_, graph_.layout(), record.first_reads, wall_clock_ms());
    for (const std::string& name : api::stores_left_behind(record.description, wanted.description)) {
      api::Store& store = wanted.description.stores.at(name);
      store.lineage.left_at = input_mark(admin_, store, id());
    }
    if (api::to_text(wanted.description).size() > api::kMaxTextBytes) {
      throw Fatal("IncompatibleState",
                  "the description of the app's stores, with those of its earlier versions, would take more than 1 "
                  "MiB. Split the app, or have it forget those with spec.reprocess or `millrace reset`");
    }
    return wanted;
  }

  kafka::Admin& admin_;
  const topology::Graph& graph_;
  const Leftovers& leftovers_;
  const WorkerOptions& options_;
  api::TopologyDescription version_;
  api::Change change_;  // From the record that was judged last.
};

// By changelog: the stores that may find one there, under their own names or the ones that they had.
std::map<std::string, std::string> possible_changelogs(const api::TopologyDescription& version, const std::string& id) {
  std::map<std::string, std::string> stores;
  for (const auto& [name, store] : version.stores) {
    if (!store.logged) continue;
    stores[topology::changelog_topic(id, name)] = name;
    const std::string& earlier = store.meaning->renamed_from;
    if (!earlier.empty() && !version.stores.contains(earlier)) stores[topology::changelog_topic(id, earlier)] = name;
  }
  return stores;
}

}  // namespace

void require_allowed(const topology::Layout& layout, const WorkerOptions& options) {
  if (const auto why = api::why_forbidden(topology::topic_use(layout), options.policies)) {
    throw Fatal("PolicyViolation", *why);
  }
}

Past read_past(kafka::Admin& admin, const topology::Graph& graph, const WorkerOptions& options) {
  require_allowed(graph.layout(), options);
  const std::string& id = options.application_id;
  api::TopologyDescription version = topology::description_of(graph);
  const std::map<std::string, std::string> stores = possible_changelogs(version, id);
  // Before the record, since the app records a changelog before it makes it.
  const auto changelogs = std::views::keys(stores);
  const auto existing = admin.describe_topics({changelogs.begin(), changelogs.end()});
  AppRecord record = read_app_record(admin, options);

  for (auto& [name, store] : version.stores) store.lineage = {};
  std::set<kafka::Partition> unrecorded;
  for (const auto& [topic, identity] : existing) {
    const std::string& name = stores.at(topic);
    if (record.description.own_topics.contains(topic) || record.description.stores.contains(name)) continue;
    if (const std::string own = topology::changelog_topic(id, name); topic != own) {
      // An app's first version takes over another program's store under the name that this had there.
      if (!record.description.subtopologies.empty() || existing.contains(own)) continue;
      api::Store& store = version.stores.at(name);
      store.lineage.stored_as = store.meaning->renamed_from;
    }
    for (int index = 0; index < identity.partitions; ++index) unrecorded.insert({topic, index});
  }
  std::set<std::string> taken_over;
  if (!unrecorded.empty()) {
    for (const auto& [partition, end] : admin.list_offsets(unrecorded, kafka::Boundary::kHighWatermark)) {
      if (end > 0) taken_over.insert(stores.at(partition.topic));
    }
  }
  topology::KeyHistory keys =
      history_for(version, record, unmissed_stores(admin, record.description, version, id), std::move(taken_over));
  return {std::move(record), std::move(keys)};
}

AppRecord admit(kafka::Admin& admin, const topology::Graph& graph, AppRecord record, const Leftovers& leftovers,
                const WorkerOptions& options) {
  require_no_maintenance(record);
  Admission admission(admin, graph, leftovers, options);
  for (int attempt = 1; !admission.suits(record); ++attempt) {
    try {
      return admission.enter();
    } catch (const kafka::Error& error) {
      if (attempt == kEditAttempts || kafka::diagnose(error)) throw;
      log::debug("admission: {}", error.what());
    }
    std::this_thread::sleep_for(kEditPause * attempt);
    record = read_app_record(admin, options);
  }
  return record;
}

api::Change judge_change(kafka::Admin& admin, const topology::Graph& graph, const AppRecord& record,
                         const WorkerOptions& options) {
  const Leftovers unasked;
  return Admission(admin, graph, unasked, options).check(record);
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
