#pragma once

#include <exception>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/fakes/memory_clients.h"
#include "worker/assignment/member.h"
#include "worker/runtime/restore/restorer.h"
#include "worker/runtime/status/status_registry.h"
#include "worker/runtime/tasks/stream_thread.h"

namespace millrace::fakes {

// Creates every topic of the app, each with that many partitions.
runtime::AppTopics create_topics(MemoryBroker& broker, const topology::Layout& layout, int partitions);

using Checkpoints = std::map<assignment::TaskId, assignment::OffsetCheckpoint>;

// A worker instance without its group: the real restorer, watermark poller and stream threads on a MemoryBroker. The
// test plays the leader and the control topic. Do not destroy it while it is `blocked`.
class MemoryWorker {
 public:
  // All that it refers to must outlive the worker.
  struct Setup {
    assignment::InstanceId id;
    const topology::Topology& topology;
    const runtime::AppTopics& topics;
    runtime::WorkerOptions options;
    runtime::MemoryBudget memory;
    runtime::LocalState& state;
    Checkpoints& checkpoints;  // Which all workers share.
    MemoryBroker& broker;
    VirtualTime& time;
    Network& network;
  };
  explicit MemoryWorker(Setup setup);

  // Takes effect at the main thread's next turn.
  void follow(assignment::Assignment assignment);

  [[nodiscard]] const assignment::InstanceId& id() const { return setup_.id; }
  [[nodiscard]] const std::vector<std::string>& transactional_ids() const { return transactional_ids_; }
  [[nodiscard]] const assignment::Member& member() const { return member_; }
  [[nodiscard]] const runtime::StatusRegistry& registry() const { return *registry_; }
  // As a query holds it, perhaps past the instance's end.
  [[nodiscard]] std::shared_ptr<const runtime::StatusRegistry> shared_registry() const { return registry_; }
  [[nodiscard]] std::list<runtime::StreamThread>& threads() { return threads_; }
  // What has ended the instance, if anything has.
  [[nodiscard]] const std::exception_ptr& failure() const { return failure_; }

  [[nodiscard]] bool blocked() const { return setup_.time.is_blocked(this); }
  void suspend(Millis until) { setup_.time.suspend(this, until); }

 private:
  Millis turn();
  void start(runtime::Restored& restored);
  void send_desired_tasks();

  Setup setup_;
  MemoryClients clients_{setup_.broker, setup_.time, setup_.network};
  Published<runtime::AppTopics> catalog_{setup_.topics};
  std::shared_ptr<runtime::StatusRegistry> registry_ =
      std::make_shared<runtime::StatusRegistry>(setup_.id, setup_.topics.fingerprint, setup_.options.threads);
  Wakeup wakeup_;
  Mailbox<runtime::Event> events_{wakeup_};
  runtime::Context context_;
  assignment::Member member_{setup_.id};
  assignment::Assignment assignment_;
  bool has_news_ = false;
  std::exception_ptr failure_;
  std::vector<std::string> transactional_ids_;
  std::map<assignment::TaskId, runtime::StreamThread*> running_;
  std::unique_ptr<runtime::Restorer> restorer_;
  std::unique_ptr<runtime::WatermarkPoller> poller_;
  std::list<runtime::StreamThread> threads_;
  std::unique_ptr<Loop> main_thread_;
};

}  // namespace millrace::fakes
