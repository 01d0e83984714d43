#include "worker/runtime/worker_instance.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/log.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/group/admission_rules.h"
#include "worker/runtime/restore/seed_rules.h"
#include "worker/runtime/skips.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::runtime {
namespace {

using assignment::Report;
using assignment::TaskId;

// Loads are reported in steps of this, so that an app at rest writes nothing.
constexpr int kLoadStep = 20;

// What the leader must hear of at once. Offsets and loads can wait.
Report urgent_part(Report report) {
  report.load.clear();
  std::erase_if(report.copies, [](const auto& copy) { return !copy.second.warm; });
  for (auto& [task, copy] : report.copies) copy.offset = 0;
  return report;
}

void require_recorded_changelogs(const assignment::Assignment& assignment, const Context& context) {
  for (const auto& [topic, id] : context.topics.changelog_ids) {
    const auto recorded = assignment.changelog_ids.find(topic);
    if (recorded == assignment.changelog_ids.end() || recorded->second == id) continue;
    throw Fatal("ChangelogRecreated",
                fmt::format("the changelog {} was deleted and recreated, so the state that it held is lost. To start "
                            "over, use spec.reprocess or `millrace reset`; to go on without that state, stop every "
                            "worker and delete topic {}",
                            topic, control_topic(context.options.application_id)));
  }
}

}  // namespace

WorkerInstance::WorkerInstance(const Links& links, Entry entry, StatusRegistry& registry)
    : links_(links),
      entry_(std::move(entry)),
      registry_(registry),
      context_{.topology = links.topology,
               .options = links.options,
               .memory = links.memory,
               .topics = entry_.topics,
               .topic_catalog = topic_catalog_,
               .instance = registry.instance,
               .admin = links.admin,
               .clients = links.clients,
               .clock = system_time(),
               .scheduler = thread_scheduler(),
               .on_failure = [this](std::exception_ptr failure) { events_.post(std::move(failure)); },
               .probes = &links.probes,
               .finishing = entry_.admitted.finishing,
               .finishing_ends = entry_.admitted.finishing_ends},
      member_(registry.instance),
      restorer_(context_, {links.state, links.repository, registry.restorer, events_, links.main_thread}),
      control_(links.admin, links.options, links.main_thread),
      topic_monitor_(context_, links.admin, registry, topic_catalog_, registry.topic_monitor) {
  for (Published<StreamThreadReport>& report : registry.stream_threads) {
    transactional_ids_.push_back(
        fmt::format("{}-{}-{}", links.options.application_id, registry.instance, threads_.size()));
    threads_.emplace_back(context_, transactional_ids_.back(),
                          StreamThread::Links{restorer_.globals(), poller_, links.state.folder().scratch(), report,
                                              events_, entry_.throttled_at});
  }
  if (links.repository != nullptr) {
    uploader_.emplace(context_, Uploader::Links{links.state, *links.repository, registry, registry.uploader, events_});
    savepointer_.emplace(context_, Cut::Links{threads_, links.state.folder().scratch() / "savepoint", registry,
                                              registry.savepoint_reads, events_});
  }
}

WorkerInstance::~WorkerInstance() {
  // From here on others may own its tasks, so it must answer for none.
  registry_.member.update([](MemberReport& report) {
    report.control.reset();
    report.ready = false;
  });
}

WorkerState WorkerInstance::step(const Orders& orders) {
  const Millis now = steady_clock_ms();
  std::vector<assignment::ControlRecord> records;
  for (Event& event : events_.take()) {
    if (const auto* failure = std::get_if<std::exception_ptr>(&event)) {
      record_failures();
      std::rethrow_exception(*failure);
    }
    if (auto* restored = std::get_if<Restored>(&event)) handle(*restored);
    if (auto* stopped = std::get_if<Stopped>(&event)) handle(*stopped);
    if (auto* record = std::get_if<assignment::ControlRecord>(&event)) records.push_back(std::move(*record));
  }
  for (const auto& [key, record] : orders.to_write) records.push_back(record);
  if (!records.empty()) control_.write(records);
  check_watchdog(now);
  links_.admin.require_accepted();

  const bool moved_on = control_.poll();
  if (control_.caught_up()) follow(control_.view());
  if (!group_) {
    if (orders.stop_by) return WorkerState::kStopped;
    if (!control_.caught_up() || !restorer_.globals_loaded()) return WorkerState::kStarting;
    // The report goes first, so that the leader can use this worker as soon as it has joined.
    write_report(orders, now);
    group_.emplace(group_config(context_.options, context_.instance), control_topic(context_.options.application_id),
                   links_.main_thread);
  }
  if (leader_ && leader_->should_step_down()) group_->step_down();
  group_->poll();
  if (!leader_ && group_->joined()) {
    leader_.emplace(context_, links_.admin, control_, registry_.member, registry_.confirmed_until);
  }
  const bool led = std::exchange(leads_, group_->leads());
  if (leader_ && (led != leads_ || (moved_on && leads_))) leader_->notify(leads_);

  const bool awaits_successor = orders.stop_by && member_.owns_tasks() &&
                                now < *orders.stop_by - context_.options.drain_timeout_ms + orders.successor_wait_ms;
  if (!leaving_ && orders.stop_by && ((member_.drained(*followed_) && !awaits_successor) || now >= *orders.stop_by)) {
    leaving_ = true;
    stop_tasks(member_.leave());
    send_desired_tasks();
  }
  write_report(orders, now);
  if (leaving_ && !member_.owns_tasks()) return WorkerState::kStopped;

  registry_.member.update([this](MemberReport& report) {
    report.ready = is_ready();
    report.leader = leads_;
  });
  if (orders.drain) return WorkerState::kDraining;
  if (!member_.assigned()) return WorkerState::kStarting;
  return member_.restoring().empty() ? WorkerState::kRunning : WorkerState::kRestoring;
}

// The committed offsets would tell `millrace skip` that these records have been processed.
void WorkerInstance::record_failures() {
  std::vector<assignment::ControlRecord> records;
  for (const auto& [topic, partition, offset] : links_.probes.take_failures()) {
    const auto identity = entry_.topics.identities.find(topic);
    if (identity == entry_.topics.identities.end()) continue;
    records.push_back(assignment::failure_record({topic, identity->second.id, partition, offset}));
  }
  if (!records.empty()) control_.write(records);
}

void WorkerInstance::handle(Restored& restored) {
  if (!member_.started(restored.task, restored.epoch)) {
    restorer_.give_back(restored.task, std::move(restored.replica));
    return;
  }
  // By the sub-topology's tasks first, since those of different sub-topologies can differ greatly in cost.
  const auto burden = [&](const StreamThread& thread) {
    std::pair<int, int> tasks;
    for (const auto& [task, owner] : running_) {
      tasks.first += owner == &thread && task.subtopology == restored.task.subtopology ? 1 : 0;
      tasks.second += owner == &thread ? 1 : 0;
    }
    return tasks;
  };
  StreamThread& lightest = *std::min_element(threads_.begin(), threads_.end(), [&](const auto& one, const auto& other) {
    return burden(one) < burden(other);
  });
  running_[restored.task] = &lightest;
  lightest.run(std::move(restored));
}

void WorkerInstance::handle(Stopped& stopped) {
  const log::Scope scope({.task = to_string(stopped.task)});
  log::info("released its assignment epoch {}", stopped.checkpoint.epoch);
  running_.erase(stopped.task);
  member_.stopped(stopped.task);
  new_checkpoints_[stopped.task] = std::move(stopped.checkpoint);
  restorer_.give_back(stopped.task, std::move(stopped.replica));
}

void WorkerInstance::follow(const ControlLog::View& view) {
  const std::shared_ptr<const assignment::ControlState>& control = view.state;
  if (control->app != followed_->app) require_still_admitted(entry_.admitted, *control->app);
  const bool new_assignment = control->assignment.epoch != followed_->assignment.epoch;
  if (control->skips != followed_->skips) links_.probes.skips.set(skips_in_force(control->skips, entry_.topics));
  const bool has_news = std::exchange(followed_, control) != control;
  registry_.member.update([&](MemberReport& report) {
    report.control = control;
    report.control_offset = view.offset;
  });
  if (has_news && savepointer_) savepointer_->notify();
  if (!new_assignment) return;
  require_recorded_changelogs(control->assignment, context_);
  stop_tasks(member_.follow(control->assignment));
  if (member_.fenced()) throw TryAgain("Fenced", "the leader has fenced this worker and given its tasks to others");
  send_desired_tasks();
}

void WorkerInstance::stop_tasks(const std::vector<TaskId>& tasks) {
  for (const TaskId& task : tasks) running_.at(task)->stop(task);
}

void WorkerInstance::send_desired_tasks() {
  if (!member_.assigned()) return;
  Restorer::DesiredTasks desired{.following = member_.following()};
  for (const auto& [task, epoch] : member_.restoring()) {
    Restorer::Claim& claim =
        desired.claims[task] = {epoch, {.previous_epoch = followed_->assignment.tasks.at(task).previous}};
    const auto checkpoint = followed_->checkpoints.find(task);
    if (checkpoint != followed_->checkpoints.end()) claim.history.checkpoint = checkpoint->second;
    claim.history.seed = find_seed(entry_.admitted, task, context_.subtopology(task).stores);
  }
  restorer_.set_desired(std::move(desired));
}

Report WorkerInstance::make_report(const Orders& orders) const {
  const WorkerOptions& options = context_.options;
  const assignment::StandbySetting& assigned = followed_->assignment.standbys;
  const bool keeps_raised =
      !orders.standbys_chosen && assigned.count > options.standbys && assigned.count <= options.max_standbys;
  Report report{
      .worker = {options.name, options.endpoint, options.node, options.zone, transactional_ids_, orders.drain},
      .fingerprint = context_.topics.fingerprint,
      .fingerprint_since_ms = entry_.fingerprint_since_ms,
      .changelog_ids = context_.topics.changelog_ids,
      .standbys = keeps_raised ? assigned : orders.standbys,
      .released = member_.released()};
  const auto restorer = registry_.restorer.get();
  for (const auto& [task, offset] : restorer->unused) report.copies[task] = {offset};
  for (const auto& [task, published] : restorer->tasks) {
    const auto local = published->get();
    if (!local->readers.empty()) report.copies[task] = local->copy;
    if (local->load_measured) report.load[task] = local->status.load / kLoadStep * kLoadStep;
  }
  return report;
}

void WorkerInstance::write_report(const Orders& orders, Millis now) {
  const Report report = make_report(orders);
  // The control topic's copy is compared too, since a leader removes the report of a worker that it takes for gone.
  const auto stored = followed_->reports.find(context_.instance);
  const bool outdated = stored == followed_->reports.end() || stored->second != report;
  if (reported_ && urgent_part(*reported_) == urgent_part(report) && !(outdated && reporting_.due(now))) return;

  // A task that was released before it ran stands where its last owner left it.
  for (const auto& [task, epoch] : report.released) {
    const auto last = followed_->checkpoints.find(task);
    if (last == followed_->checkpoints.end() || last->second.epoch != followed_->assignment.tasks.at(task).previous)
      continue;
    if (reported_ && reported_->released.contains(task) && reported_->released.at(task) == epoch) continue;
    new_checkpoints_.try_emplace(task, last->second).first->second.epoch = epoch;
  }
  std::vector<assignment::ControlRecord> records;
  for (const auto& [task, checkpoint] : std::exchange(new_checkpoints_, {}))
    records.push_back(checkpoint_record(task, checkpoint));
  records.push_back(report_record(context_.instance, report));
  control_.write(records);
  reported_ = report;
}

bool WorkerInstance::is_ready() const {
  const assignment::Assignment& assignment = followed_->assignment;
  return context_.finishing.empty() && member_.assigned() && member_.restoring().empty() &&
         std::none_of(assignment.tasks.begin(), assignment.tasks.end(),
                      [&](const auto& task) { return task.second.successor == context_.instance; });
}

void WorkerInstance::check_watchdog(Millis now) {
  for (const StreamThread& thread : threads_) {
    if (now - thread.last_turn() <= context_.options.stuck_timeout_ms) continue;
    registry_.member.update([](MemberReport& report) { report.stuck = true; });
    // What is thrown reaches the log only once that thread has ended.
    log::warn("a stream thread has not come round for {} s, so this worker leaves the group until it does",
              (now - thread.last_turn()) / 1000);
    throw TryAgain("Stuck", "a stream thread was stuck");
  }
}

}  // namespace millrace::runtime
