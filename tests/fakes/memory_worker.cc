#include "tests/fakes/memory_worker.h"

#include <filesystem>
#include <iterator>
#include <utility>

#include "tests/fakes/manifest.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/topics/required_topics.h"

namespace millrace::fakes {

runtime::AppTopics create_topics(MemoryBroker& broker, const topology::Layout& layout, int partitions) {
  const std::set<std::string> names = runtime::topics_of(layout, kApplicationId);
  runtime::AppTopics topics;
  for (const std::string& name : names) {
    broker.create_topic(name, name == runtime::control_topic(kApplicationId) ? 1 : partitions);
    topics.settings[name] = {};
  }
  topics.identities = broker.describe_topics(names);
  topics.fingerprint = runtime::required_topics(layout, kApplicationId, topics.identities).fingerprint;
  for (const auto& [name, identity] : topics.identities) {
    if (name.ends_with("-changelog")) topics.changelog_ids[name] = identity.id;
  }
  return topics;
}

MemoryWorker::MemoryWorker(Setup setup)
    : setup_(std::move(setup)),
      context_{.topology = setup_.topology,
               .options = setup_.options,
               .memory = setup_.memory,
               .topics = setup_.topics,
               .topic_catalog = catalog_,
               .instance = setup_.id,
               .admin = clients_,
               .clients = clients_,
               .clock = setup_.time,
               .scheduler = setup_.time,
               .on_failure = [this](std::exception_ptr failure) { events_.post(std::move(failure)); }} {
  static const std::filesystem::path scratch = std::filesystem::temp_directory_path();
  setup_.options.application_id = kApplicationId;
  setup_.time.set_owner(this);
  restorer_ = std::make_unique<runtime::Restorer>(
      context_, runtime::Restorer::Links{setup_.state, nullptr, registry_->restorer, events_, wakeup_});
  poller_ = std::make_unique<runtime::WatermarkPoller>(context_);
  for (auto& report : registry_->stream_threads) {
    transactional_ids_.push_back(setup_.id + "-" + std::to_string(threads_.size()));
    threads_.emplace_back(context_, transactional_ids_.back(),
                          runtime::StreamThread::Links{restorer_->globals(), *poller_, scratch, report, events_});
  }
  main_thread_ = setup_.time.start(
      "main", wakeup_, [this] { return turn(); },
      [this](std::exception_ptr failure) { failure_ = std::move(failure); });
}

void MemoryWorker::follow(assignment::Assignment assignment) {
  assignment_ = std::move(assignment);
  has_news_ = true;
  wakeup_.signal();
}

Millis MemoryWorker::turn() {
  for (runtime::Event& event : events_.take()) {
    if (const auto* failure = std::get_if<std::exception_ptr>(&event)) std::rethrow_exception(*failure);
    if (auto* restored = std::get_if<runtime::Restored>(&event)) start(*restored);
    if (auto* stopped = std::get_if<runtime::Stopped>(&event)) {
      running_.erase(stopped->task);
      member_.stopped(stopped->task);
      setup_.checkpoints[stopped->task] = std::move(stopped->checkpoint);
      restorer_->give_back(stopped->task, std::move(stopped->replica));
    }
  }
  if (restorer_->globals_loaded() && std::exchange(has_news_, false)) {
    for (const assignment::TaskId& task : member_.follow(assignment_)) running_.at(task)->stop(task);
    if (member_.fenced()) throw runtime::TryAgain("Fenced", "the leader has fenced this worker");
    send_desired_tasks();
  }
  return 60'000;
}

void MemoryWorker::start(runtime::Restored& restored) {
  if (!member_.started(restored.task, restored.epoch)) {
    restorer_->give_back(restored.task, std::move(restored.replica));
    return;
  }
  runtime::StreamThread& thread = *std::next(threads_.begin(), std::ssize(running_) % std::ssize(threads_));
  running_[restored.task] = &thread;
  thread.run(std::move(restored));
}

void MemoryWorker::send_desired_tasks() {
  runtime::Restorer::DesiredTasks desired{.following = member_.following()};
  for (const auto& [task, epoch] : member_.restoring()) {
    runtime::TaskHistory history{.previous_epoch = assignment_.tasks.at(task).previous};
    if (setup_.checkpoints.contains(task)) history.checkpoint = setup_.checkpoints.at(task);
    desired.claims[task] = {epoch, std::move(history)};
  }
  restorer_->set_desired(std::move(desired));
}

}  // namespace millrace::fakes
