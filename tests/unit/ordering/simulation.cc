#include "tests/unit/ordering/simulation.h"

#include <fmt/format.h>

#include <deque>
#include <filesystem>
#include <random>

#include "common/base/murmur2.h"
#include "worker/engine/executable.h"
#include "worker/frontend/manifest/compile.h"
#include "worker/ordering/task_order.h"
#include "worker/ordering/watermarks.h"
#include "worker/testkit/driver.h"

namespace millrace::ordering {
namespace {

constexpr Millis kNow = 1'800'000'000'000;

class Collector {
 public:
  void add(std::string_view topic, NullableBytes key, std::string_view window, NullableBytes value, Millis timestamp) {
    const std::string row = fmt::format("{} {}", key.value_or("null"), window);
    if (!topic.starts_with("table")) {
      results_[std::string(topic)].push_back(fmt::format("{} = {} at {}", row, value.value_or("null"), timestamp));
    } else if (value) {
      tables_[{std::string(topic), row}] = *value;
    } else {
      tables_.erase({std::string(topic), row});
    }
  }

  Results finish() {
    for (const auto& [row, value] : tables_) results_[row.first].push_back(fmt::format("{} = {}", row.second, value));
    for (auto& [topic, lines] : results_) std::ranges::sort(lines);
    return results_;
  }

 private:
  Results results_;
  std::map<std::pair<std::string, std::string>, std::string> tables_;
};

struct Message {
  std::optional<std::string> key;
  std::optional<std::string> value;
  Millis timestamp = 0;
  std::string window;
};

struct Partition {
  std::deque<std::optional<Message>> log;  // An empty one is a transaction's marker.
  Commit commit;
};
using Broker = std::map<std::string, std::vector<Partition>>;

class Reader final : public Feed {
 public:
  explicit Reader(const Partition& partition)
      : partition_(partition), offset_(std::max<std::int64_t>(partition.commit.offset, 0)), fetched_(offset_) {}

  void fetch(std::int64_t most) { fetched_ = std::min(std::max(fetched_, offset_ + most), std::ssize(partition_.log)); }

  const InputRecord* front() override {
    if (offset() == fetched_) return nullptr;
    const Message& message = *partition_.log[static_cast<std::size_t>(offset_)];
    front_ = {message.key, message.value, message.timestamp, offset_};
    return &front_;
  }
  void pop() override { ++offset_; }
  std::int64_t offset() override {
    while (offset_ < fetched_ && !partition_.log[static_cast<std::size_t>(offset_)]) ++offset_;
    return offset_;
  }
  [[nodiscard]] std::int64_t fetched_end() const override { return fetched_; }

 private:
  const Partition& partition_;
  std::int64_t offset_;
  std::int64_t fetched_;
  InputRecord front_;
};

class Task final : public topology::Output {
 public:
  Task(const topology::Topology& app, Broker& broker, std::size_t part, int partition, bool watermarks)
      : app_(app),
        subtopology_(app.layout().subtopologies[part]),
        broker_(broker),
        part_(part),
        partition_(partition),
        watermarks_(watermarks),
        state_(state::TaskState::in_memory(subtopology_.stores)) {
    restart();
  }

  // Forgets all that was not committed.
  void restart() {
    order.reset();
    engine_.reset();
    state_->discard();
    unsent_.clear();
    readers_.clear();
    std::vector<Feed*> feeds;
    for (std::size_t input = 0; input < subtopology_.inputs.size(); ++input)
      feeds.push_back(&readers_.emplace_back(partition_of(input)));
    const std::string progress = partition_of(0).commit.progress;
    engine_ = app_.make_engine({part_, partition_, state_.get(), {}, this, progress, true, kNow, watermarks_});
    order.emplace(TaskOrder::Setup{&subtopology_, partition_, engine_.get(), feeds, topology::decode_progress(progress),
                                   watermarks_, std::filesystem::temp_directory_path()});
  }

  void fetch(std::size_t input, std::int64_t most) { readers_[input % readers_.size()].fetch(most); }
  void fetch_all() {
    for (Reader& reader : readers_) reader.fetch(INT32_MAX);
  }

  void work(std::size_t most) {
    order->begin_turn();
    for (; most > 0 && (engine_->busy() || order->find_work()); --most) {
      engine_->busy() ? engine_->resume() : static_cast<void>(order->do_work());
    }
  }

  // Says whether it had anything to commit.
  bool commit() {
    engine_->flush();
    if (!engine_->busy()) order->move_clocks();
    if (engine_->busy()) engine_->resume();
    engine_->flush();
    state_->apply({});
    bool changed = !unsent_.empty();
    for (auto& [partition, messages] : std::exchange(unsent_, {})) {
      partition->log.insert(partition->log.end(), messages.begin(), messages.end());
      partition->log.emplace_back();
    }
    const std::string progress = topology::encode_progress(order->progress());
    for (std::size_t input = 0; input < readers_.size(); ++input) {
      const Commit next{order->offset_to_commit(input), progress};
      changed = std::exchange(partition_of(input).commit, next) != next || changed;
    }
    return changed;
  }

  std::optional<TaskOrder> order;

 private:
  Partition& partition_of(std::size_t input) {
    return broker_.at(subtopology_.inputs[input].topic)[static_cast<std::size_t>(partition_)];
  }

  void send(std::size_t output, const topology::OutputRecord& record) override {
    const int index = record.partition.value_or(kafka::partition_for(record.key.value_or(""), partitions(output)));
    Message message{std::optional<std::string>(record.key), std::optional<std::string>(record.value), record.timestamp};
    for (const HeaderView& header : record.headers) message.window += fmt::format("{},", *header.value);
    unsent_[&broker_.at(subtopology_.outputs[output])[static_cast<std::size_t>(index)]].push_back(std::move(message));
  }
  [[nodiscard]] int partitions(std::size_t output) const override {
    return static_cast<int>(broker_.at(subtopology_.outputs[output]).size());
  }

  const topology::Topology& app_;
  const topology::Subtopology& subtopology_;
  Broker& broker_;
  std::size_t part_;
  int partition_;
  bool watermarks_;
  std::unique_ptr<state::TaskState> state_;
  std::deque<Reader> readers_;
  std::unique_ptr<topology::TaskEngine> engine_;
  std::map<Partition*, std::vector<Message>> unsent_;
};

class Simulation {
 public:
  Simulation(const topology::Topology& app, std::uint64_t seed, bool watermarks)
      : layout_(app.layout()), random_(seed) {
    const std::size_t partitions = 1 + below(6);
    for (const topology::Subtopology& part : layout_.subtopologies) {
      for (const topology::InputTopic& input : part.inputs) broker_[input.topic].resize(partitions);
      for (const std::string& output : part.outputs) broker_[output].resize(partitions);
    }
    workers_.resize(1 + below(3));
    for (std::size_t part = 0; part < layout_.subtopologies.size(); ++part) {
      for (std::size_t partition = 0; partition < partitions; ++partition) {
        Task& task = tasks_.emplace_back(app, broker_, part, static_cast<int>(partition), watermarks);
        workers_[below(workers_.size())].tasks.push_back(&task);
        turns_.insert(turns_.end(), 1 + below(8), &task);
      }
    }
    for (Worker& worker : workers_) worker.watermarks.emplace(layout_);
  }

  Results run(const std::vector<Event>& events) {
    const std::size_t burst = std::array<std::size_t, 3>{1, 20, events.size()}.at(below(3));
    for (std::size_t next = 0; next < events.size();) {
      for (const std::size_t end = std::min(events.size(), next + burst); next < end; ++next) produce(events[next]);
      for (std::size_t steps = below(burst * 10); steps > 0; --steps) step();
    }
    settle();
    Collector collector;
    for (const auto& [topic, partitions] : broker_) {
      for (const Partition& partition : partitions) {
        for (const std::optional<Message>& message : partition.log) {
          if (message && (topic.starts_with("out") || topic.starts_with("table")))
            collector.add(topic, message->key, message->window, message->value, message->timestamp);
        }
      }
    }
    return collector.finish();
  }

 private:
  struct Worker {
    std::vector<Task*> tasks;
    std::optional<Watermarks> watermarks;
    std::uint64_t polls = 0;
    std::optional<Findings> polling;  // It has the commits, and waits for the ends.
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }

  void produce(const Event& event) {
    const auto topic = broker_.find(event.topic);
    if (topic == broker_.end()) return;
    const int index = kafka::partition_for(event.key, static_cast<int>(topic->second.size()));
    topic->second[static_cast<std::size_t>(index)].log.emplace_back(Message{event.key, event.value, event.timestamp});
  }

  void step() {
    Task& task = *turns_[below(turns_.size())];
    Worker& worker = workers_[below(workers_.size())];
    const std::size_t action = below(200);
    if (action < 50) {
      task.fetch(below(4), static_cast<std::int64_t>(1 + below(60)));
    } else if (action < 120) {
      task.work(1 + below(40));
    } else if (action < 160) {
      task.commit();
    } else if (action < 190) {
      poll(worker);
    } else if (action < 196) {
      task.order->spill();
    } else if (action < 199) {
      task.restart();
    } else {
      worker.watermarks.emplace(layout_);
      worker.polling.reset();
      for (Task* own : worker.tasks) own->restart();
    }
  }

  // Does one half of a poll.
  void poll(Worker& worker) {
    if (!worker.polling) {
      for (Task* task : worker.tasks) task->order->wants_poll(worker.polls + 1);
      worker.polling = {.poll = {++worker.polls, kNow}};
      for (const auto& [topic, partitions] : broker_) {
        for (const Partition& partition : partitions) worker.polling->commits[topic].push_back(partition.commit);
      }
      return;
    }
    for (const auto& [topic, partitions] : broker_) {
      for (const Partition& partition : partitions) worker.polling->ends[topic].push_back(std::ssize(partition.log));
    }
    const View view = worker.watermarks->update(*std::exchange(worker.polling, std::nullopt));
    for (Task* task : worker.tasks) task->order->observe(view);
  }

  void settle() {
    for (int round = 0, calm = 0; calm < 4; ++round, ++calm) {
      if (round == 200) throw std::runtime_error("the tasks never come to rest");
      for (Worker& worker : workers_) {
        poll(worker);
        poll(worker);
      }
      for (Task& task : tasks_) {
        task.fetch_all();
        task.work(SIZE_MAX);
        if (task.commit()) calm = -1;
      }
    }
    for (const topology::Subtopology& part : layout_.subtopologies) {
      for (const topology::InputTopic& input : part.inputs) {
        for (const Partition& partition : broker_.at(input.topic)) {
          if (partition.commit.offset != std::ssize(partition.log)) throw std::runtime_error("stuck on " + input.topic);
        }
      }
    }
  }

  const topology::Layout& layout_;
  std::mt19937_64 random_;
  Broker broker_;
  std::deque<Task> tasks_;
  std::vector<Task*> turns_;  // A faster task has more.
  std::deque<Worker> workers_;
};

}  // namespace

std::shared_ptr<const topology::Graph> compile(const std::string& flows) {
  const std::string head =
      "apiVersion: millrace.dev/v1alpha1\nkind: StreamApp\nmetadata: {name: app}\nspec:\n  applicationId: app\n  "
      "topology: ";
  const spec::Parsed parsed = spec::parse_manifest(head + flows, "app.yaml", {.needs_kafka = false});
  const topology::CompiledManifest compiled = topology::compile_manifest(parsed.app);
  for (const auto* problems : {&parsed.problems, &compiled.problems}) {
    if (!problems->empty()) throw std::invalid_argument(to_string(problems->front()));
  }
  return compiled.topology;
}

Results run_offline(const std::shared_ptr<const topology::Graph>& graph, const std::vector<Event>& events) {
  Collector collector;
  topology::Driver driver(graph, {.wall_clock = kNow}, [&](const topology::DriverOutput& output) {
    if (!output.topic.starts_with("out") && !output.topic.starts_with("table")) return;
    const std::string window = output.window ? fmt::format("{},{},", output.window->start, output.window->end) : "";
    collector.add(output.topic, output.key, window, output.value, output.timestamp);
  });
  const auto topics = graph->source_topics();
  for (const Event& event : events) {
    if (topics.contains(event.topic)) driver.pipe({event.topic, event.key, event.value, event.timestamp});
  }
  return collector.finish();
}

Results simulate(const std::shared_ptr<const topology::Graph>& graph, const std::vector<Event>& events,
                 std::uint64_t seed, bool watermarks) {
  const auto app = topology::executable(graph);
  return Simulation(*app, seed, watermarks).run(events);
}

}  // namespace millrace::ordering
