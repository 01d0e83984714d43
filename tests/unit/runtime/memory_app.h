#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/fakes/manifest.h"
#include "tests/fakes/memory_disk.h"
#include "tests/fakes/memory_worker.h"
#include "worker/engine/executable.h"
#include "worker/runtime/config/errors.h"
#include "worker/state/buffer/store_reader.h"

namespace millrace::runtime {

// An app of one sub-topology on the Kafka in memory, whose test assigns the tasks.
class MemoryApp : public testing::Test {
 protected:
  static constexpr Millis kPatienceMs = 20'000;
  static constexpr const char* kCounts =
      "[{name: f, stream: {topic: in}, steps: [{to: {topic: copies}}, {count: {store: counts}}]}]";
  inline static const kafka::Partition kInput{"in", 0};
  inline static const kafka::Partition kCopies{"copies", 0};
  inline static const kafka::Partition kChangelog{"app-counts-changelog", 0};

  struct Host : fakes::Network {
    fakes::Delivery deliver(fakes::Request request) override {
      return on_request ? on_request(request) : fakes::Delivery();
    }
    [[nodiscard]] bool is_down() const override { return down; }
    std::int64_t fetch_size() override { return most_fetched; }
    void on_record_behind_commit() override { ++records_behind_commits; }

    std::function<fakes::Delivery(fakes::Request)> on_request;
    std::int64_t most_fetched = 1000;
    bool down = false;
    int records_behind_commits = 0;
    fakes::MemoryDisk disk;
    std::unique_ptr<LocalState> state;
    std::unique_ptr<fakes::MemoryWorker> worker;
  };

  // `flows` may be followed by other lines of the spec.
  explicit MemoryApp(const std::string& flows = kCounts, int partitions = 1)
      : graph(fakes::compile_flows(flows)), topics(fakes::create_topics(broker, graph->layout(), partitions)) {}

  [[nodiscard]] assignment::TaskId task(int partition = 0) const {
    return {graph->layout().subtopologies.front().name, partition};
  }

  Host& add_host() { return start(hosts.emplace_back()); }

  Host& start(Host& host) {
    host.down = false;
    host.state = std::make_unique<LocalState>(host.disk.mount(), time);
    return rejoin(host);
  }

  // A new instance in the same process.
  Host& rejoin(Host& host) {
    host.worker = std::make_unique<fakes::MemoryWorker>(
        fakes::MemoryWorker::Setup{"w" + std::to_string(++instances), *topology, topics, options, memory, *host.state,
                                   checkpoints, broker, time, host});
    return host;
  }

  // Its disk keeps all that was applied, and its transaction stays open.
  void kill(Host& host) {
    host.down = true;
    unfenced = host.worker->transactional_ids().front();
    host.worker.reset();
    host.state.reset();
  }

  void fence(const std::string& transactional_id) {
    while (!broker.init_producer(transactional_id, 0)) time.run_for(1);
  }

  // Tells that host alone.
  void assign(Host& host, int partition = 0) {
    assignment::TaskAssignment& entry = assignment.tasks[task(partition)];
    entry = {.owner = host.worker->id(), .epoch = ++assignment.epoch, .previous = entry.epoch};
    host.worker->follow(assignment);
  }

  // Kills it, fences it, and gives the task to its next process.
  void restart(Host& host) {
    kill(host);
    fence(unfenced);
    assign(start(host));
  }

  void feed(int records, int partition = 0) {
    for (int record = 0; record < records; ++record)
      broker.append({"in", partition}, {"k", std::to_string(fed++), 1000});
  }

  [[nodiscard]] std::int64_t committed(int partition = 0) {
    const kafka::CommittedOffsets offsets = broker.committed_offsets("", {{"in", partition}}, false);
    return offsets.empty() ? -1 : offsets.begin()->second.offset;
  }

  [[nodiscard]] bool commits(std::int64_t offset, int partition = 0) {
    return time.run_until([&] { return committed(partition) == offset && !broker.has_open_transactions(); },
                          kPatienceMs);
  }

  // The reason that it ends with, as a user would see it; empty if it goes on.
  std::string failure_of(Host& host) {
    if (!time.run_until([&] { return host.worker->failure() != nullptr; }, kPatienceMs)) return "";
    try {
      std::rethrow_exception(host.worker->failure());
    } catch (const Interruption& error) {
      return error.problem().reason;
    } catch (const kafka::Error& error) {
      return to_problem(error, options).reason;
    }
  }

  // The count of key k in the host's copy, as queries see it.
  [[nodiscard]] std::int64_t count_on(const Host& host, int partition = 0) const {
    const auto report = host.worker->registry().task(task(partition));
    std::string value;
    if (!report || !report->readers.at(0)->get("k", value)) return 0;
    return read_big_endian<std::int64_t>(value);
  }

  [[nodiscard]] RestoreProgress restore_on(const Host& host) const {
    return host.worker->registry().task(task())->status.restore;
  }

  [[nodiscard]] std::size_t copies() { return broker.committed_records(kCopies).size(); }

  fakes::VirtualTime time{1};
  fakes::MemoryBroker broker{time};
  std::shared_ptr<const topology::Graph> graph;
  std::shared_ptr<const topology::Topology> topology = topology::executable(graph);
  AppTopics topics;
  WorkerOptions options;
  MemoryBudget memory = budget_memory(std::size_t{512} << 20U, 1, true);
  fakes::Checkpoints checkpoints;
  assignment::Assignment assignment;
  std::string unfenced;
  int instances = 0;
  int fed = 0;
  std::deque<Host> hosts;
};

}  // namespace millrace::runtime
