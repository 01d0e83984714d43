#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "tests/chaos/data/world.h"
#include "tests/fakes/memory_disk.h"

namespace millrace::chaos {

// One machine: its disk, its network, and the worker process on it, which rejoins after an error and is started again
// after a crash. The faults that strike a worker or its requests strike here.
class Host final : private fakes::Network {
 public:
  Host(World& world, std::string name);

  // Ends an instance that has failed or crashed, and starts the next when that is due. Returns the problem with which
  // the worker has stopped for good, if it has; and rethrows an exception that no worker should meet.
  std::optional<runtime::WorkerProblem> supervise();

  // Null between instances.
  [[nodiscard]] fakes::MemoryWorker* worker() const { return worker_.get(); }
  // Whether its instance is in the group, and hears of assignments.
  [[nodiscard]] bool in_group() const { return worker_ && !dead_ && !zombie_until_; }
  // Whether nothing is wrong with it.
  [[nodiscard]] bool healthy() const {
    return in_group() && !worker_->failure() && world_.time.now() >= troubled_until_;
  }

  void crash();
  void become_zombie(Millis duration_ms);
  void lag_a_partition();
  void note_tasks_moved() { tasks_moved_ = true; }

 private:
  void start_instance();
  void after(runtime::CommitStep step);
  void pause(Millis duration_ms);
  void slow_down(fakes::Delivery& delivery);
  fakes::Delivery deliver_query(fakes::Request request, fakes::Delivery delivery);

  fakes::Delivery deliver(fakes::Request request) override;
  [[nodiscard]] bool is_down() const override { return dead_; }
  Millis fetch_delay(const kafka::Partition& partition) override;
  std::int64_t fetch_size() override { return world_.between(1, most_fetched_); }
  bool ends_linger() override { return world_.one_in(3); }
  [[nodiscard]] bool commits_in_background() const override { return commits_in_background_; }
  void on_record_behind_commit() override { world_.count(Fault::kRecordBehindCommit); }

  World& world_;
  const std::string name_;
  const Millis most_latency_ms_ = world_.one_of({0, 1, 3, 10});
  const std::int64_t most_fetched_ = world_.one_of({2, 10, 100});
  const bool commits_in_background_ = !world_.one_in(4);
  runtime::WorkerOptions options_;
  runtime::MemoryBudget memory_;
  std::map<kafka::Partition, Millis> lagging_until_;
  int instances_ = 0;
  Millis start_at_ = 0;
  Millis troubled_until_ = 0;
  std::optional<Millis> zombie_until_;
  bool tasks_moved_ = false;
  bool dead_ = false;
  fakes::MemoryDisk disk_;
  std::unique_ptr<runtime::LocalState> state_;  // Null between processes.
  std::unique_ptr<fakes::MemoryWorker> worker_;
};

}  // namespace millrace::chaos
