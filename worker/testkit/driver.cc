#include "worker/testkit/driver.h"

#include <fmt/format.h>

#include <charconv>
#include <limits>
#include <numeric>
#include <random>

#include "common/api/internal_names.h"
#include "common/api/topic_pattern.h"
#include "worker/engine/global_loader.h"
#include "worker/plan/names.h"
#include "worker/testkit/memory_task.h"
#include "worker/testkit/topic_queues.h"

namespace millrace::topology {
namespace {

// A record on a topic that the app itself reads.
class Message final : public HeaderSource {
 public:
  Message(std::size_t topic, std::int64_t offset, const OutputRecord& record)
      : topic_(topic), offset_(offset), key_(record.key), value_(record.value), timestamp_(record.timestamp) {
    headers_.assign(record.headers);
  }
  [[nodiscard]] std::span<const HeaderView> headers() override { return headers_.list(); }
  [[nodiscard]] std::size_t topic() const { return topic_; }
  [[nodiscard]] InputRecord record() { return {key_, value_, timestamp_, offset_, headers().empty() ? nullptr : this}; }

 private:
  std::size_t topic_;
  std::int64_t offset_;
  std::optional<std::string> key_;
  std::optional<std::string> value_;
  Millis timestamp_;
  OwnedHeaders headers_;
};

std::optional<Millis> number_in(const HeaderView& header, std::string_view name) {
  Millis number = 0;
  if (header.name != name || !header.value) return std::nullopt;
  const char* end = header.value->data() + header.value->size();
  const auto parsed = std::from_chars(header.value->data(), end, number);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(number) : std::nullopt;
}

// A sink puts the window's headers last.
void take_window(DriverOutput& output) {
  const std::size_t count = output.headers.size();
  if (count < 2) return;
  const std::optional<Millis> start = number_in(output.headers[count - 2], kWindowStartHeader);
  const std::optional<Millis> end = number_in(output.headers[count - 1], kWindowEndHeader);
  if (!start || !end) return;
  output.window = {*start, *end};
  output.headers = output.headers.first(count - 2);
}

// The nodes in their own order, but with a source after whatever writes to its topic. Of a cycle, any comes first.
std::vector<std::size_t> upstream_first(const std::vector<Node>& nodes) {
  std::vector<std::vector<std::size_t>> parents(nodes.size());
  std::multimap<std::string_view, std::size_t> writers;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    for (const Edge& edge : nodes[node].children) parents[edge.child].push_back(node);
    if (nodes[node].late) parents[*nodes[node].late].push_back(node);
    if (nodes[node].is_sink()) writers.emplace(nodes[node].topic_written(), node);
  }
  std::vector<std::size_t> order;
  std::vector<bool> seen(nodes.size());
  const std::function<void(std::size_t)> visit = [&](std::size_t node) {
    if (seen[node]) return;
    seen[node] = true;
    for (const std::size_t parent : parents[node]) visit(parent);
    for (const std::string& topic : nodes[node].topics_read()) {
      for (auto [writer, end] = writers.equal_range(topic); writer != end; ++writer) visit(writer->second);
    }
    order.push_back(node);
  };
  for (std::size_t node = 0; node < nodes.size(); ++node) visit(node);
  return order;
}

TaskWiring as_one_task(const LogicalPlan& plan) {
  std::vector<NodeId> nodes(plan.nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  return wire_task(plan, std::move(nodes));
}

}  // namespace

class Driver::Run {
 public:
  Run(std::shared_ptr<const Graph> graph, const DriverOptions& options, std::function<void(const DriverOutput&)> emit)
      : graph_(std::move(graph)),
        plan_(lower(graph_->for_one_partition())),
        options_(options),
        emit_(std::move(emit)),
        random_(options.random_commits ? options.random_commits->seed : 0) {
    add_globals();
    add_tasks();
  }

  void pipe(const DriverInput& input) {
    Topic& topic = input_called(input.topic);
    if (topic.starts_at && input.timestamp < *topic.starts_at) {
      ++topic.next_offset;
      return;
    }
    topic.starts_at.reset();
    if (!topic.matched_as.empty()) topic.task->read_as(topic.input, topic.matched_as);
    enqueue(input.topic, {input.key, input.value, input.timestamp, input.headers});
    // The input reaches a global table only after all else that it sets off.
    std::deque<Message> for_globals = std::exchange(for_globals_, {});
    settle();
    for_globals_ = std::move(for_globals);
    load_globals();
  }

  void set_wall_clock(Millis now) {
    options_.wall_clock = now;
    for (const auto& task : tasks_) task->engine().tick(now, now);
    maybe_commit();
    settle();
  }

  void finish() {
    do {
      commit();
    } while (settle());
  }

  void drain() {
    finish();
    for (const std::size_t node : upstream_first(graph_->nodes())) {
      for (const auto& task : tasks_) task->engine().end_time_at(node);
      finish();
    }
  }

  [[nodiscard]] std::shared_ptr<const state::StoreReader> store(std::string_view name) const {
    for (const auto& task : tasks_) {
      for (std::size_t index = 0; index < task->subtopology().stores.size(); ++index) {
        if (task->subtopology().stores[index].name == name) return task->state().reader(index);
      }
    }
    for (std::size_t index = 0; index < globals_.size(); ++index) {
      if (plan_.logical.globals[index].store == name) return globals_[index].state->reader(0);
    }
    return nullptr;
  }

  void for_each_drop_count(const std::function<void(const DropCount&)>& visit) const {
    DropTotals totals = earlier_drops_;
    for (const auto& task : tasks_) add_drops(*task, totals);
    for (const auto& [what, records] : totals) visit({what.first, what.second, records});
  }

 private:
  struct Global {
    std::unique_ptr<state::TaskState> state;
    std::unique_ptr<GlobalTableLoader> loader;
  };
  struct Topic {
    MemoryTask* task = nullptr;
    std::size_t input = 0;
    std::vector<std::size_t> globals;
    std::int64_t next_offset = 0;
    std::optional<Millis> starts_at;  // Records are passed over until one has this timestamp, or a later one.
    std::string matched_as;           // Its name, if a pattern reads it.
  };
  using DropTotals = std::map<std::pair<std::string, std::string>, std::uint64_t>;

  static void add_drops(const MemoryTask& task, DropTotals& totals) {
    task.engine().for_each_drop_count(
        [&](const DropCount& count) { totals[{std::string(count.flow), std::string(count.reason)}] += count.records; });
  }

  Topic& topic_called(const std::string& name) {
    const auto [found, is_new] = topic_numbers_.try_emplace(name, topics_.size());
    if (is_new) topics_.emplace_back();
    return topics_[found->second];
  }

  Topic& input_called(std::string_view name) {
    if (const auto found = topic_numbers_.find(name); found != topic_numbers_.end()) return topics_[found->second];
    const Topic* matched = nullptr;
    for (const auto& [pattern, topic] : patterns_) {
      if (!is_topic_name(name) || !api::TopicPattern(pattern).matches(name) || api::passes_over(pattern, name))
        continue;
      if (api::is_internal_topic(name, graph_->options().application_id)) continue;
      if (std::exchange(matched, &topic) != nullptr) {
        throw std::invalid_argument(fmt::format("two patterns match the topic {}; narrow one of them", name));
      }
    }
    if (matched == nullptr) throw std::invalid_argument(fmt::format("no flow reads the topic {:?}", name));
    if (++matched_topics_ > api::TopicPattern::kMaxTopics) {
      throw std::invalid_argument(
          fmt::format("patterns match more than {} topics; narrow them", api::TopicPattern::kMaxTopics));
    }
    Topic& topic = topic_called(std::string(name)) = *matched;
    topic.matched_as = name;
    return topic;
  }

  void add_globals() {
    for (const GlobalTable& table : graph_->layout().global_tables) {
      topic_called(table.topic).globals.push_back(globals_.size());
      globals_.push_back(
          {state::TaskState::in_memory({table.store}), make_global_loader(plan_.logical, globals_.size())});
    }
  }

  // Kafka Streams' test driver runs all sub-topologies as one task, with one stream time for their timers.
  void add_tasks() {
    const std::optional<RandomCommits>& random = options_.random_commits;
    MemoryTask::Settings settings{.merge_updates = random.has_value(),
                                  .keeps_changelogs = random && random->restarts,
                                  .slice_size = random ? 1 + (random_() % 4) : std::numeric_limits<std::size_t>::max(),
                                  .send = std::bind_front(&Run::send, this),
                                  .calls = calls_.get()};
    for (const Global& global : globals_) settings.globals.push_back(global.state.get());
    commit_one_in_ = 2 + (random_() % 15);
    for (const TaskWiring& wiring : random ? plan_.logical.tasks : std::vector{as_one_task(plan_.logical)}) {
      MemoryTask& task =
          *tasks_.emplace_back(std::make_unique<MemoryTask>(plan_, wiring, settings, options_.wall_clock));
      for (std::size_t input = 0; input < wiring.subtopology.inputs.size(); ++input) {
        const InputTopic& read = wiring.subtopology.inputs[input];
        Topic& topic =
            read.pattern.empty() ? topic_called(read.topic) : patterns_.emplace_back(read.pattern, Topic{}).second;
        if (read.start_time && !read.start_time->before_first_start) topic.starts_at = read.start_time->ms;
        topic.task = &task;
        topic.input = input;
      }
    }
  }

  void send(const MemoryTask& from, const Node* sink, const OutputRecord& record) {
    std::string_view topic = sink != nullptr ? sink->topic_written() : graph_->options().on_error.dead_letter_topic;
    if (topic.empty()) topic = from.routed_topic();
    enqueue(topic, record);
    if (sink != nullptr && sink->is<steps::WriteRepartition>()) return;
    DriverOutput output{topic, record.key, record.value, record.timestamp, record.headers};
    if (sink != nullptr) {
      const Sink& formats = std::get<steps::WriteTopic>(sink->step).sink;
      output.key_format = (formats.windowed_key ? serde::bytes_format() : formats.key_format).get();
      output.value_format = formats.value_format.get();
      take_window(output);
    } else {
      const Source* source = from.engine().original_source();
      output.key_format = (source != nullptr ? source->key_format : serde::string_format()).get();
      output.value_format = (source != nullptr ? source->value_format : serde::json_format()).get();
    }
    emit_(output);
  }

  void enqueue(std::string_view name, const OutputRecord& record) {
    const auto found = topic_numbers_.find(name);
    if (found == topic_numbers_.end()) return;
    Topic& topic = topics_[found->second];
    const std::int64_t offset = topic.next_offset++;
    if (!topic.globals.empty()) for_globals_.emplace_back(found->second, offset, record);
    if (topic.task != nullptr) {
      auto message = std::make_unique<Message>(found->second, offset, record);
      const Millis time = topic.task->engine().event_time(topic.input, message->record());
      queues_.push(found->second, time, std::move(message));
    }
  }

  void load_globals() {
    for (; !for_globals_.empty(); for_globals_.pop_front()) {
      const InputRecord record = for_globals_.front().record();
      for (const std::size_t index : topics_[for_globals_.front().topic()].globals) {
        const std::optional<state::ChangelogRecord> change = globals_[index].loader->convert(0, record);
        if (change) globals_[index].state->restore(0, {&*change, 1}, {.offset = record.offset + 1});
      }
    }
  }

  // Works until nothing is left, and returns whether there was anything.
  bool settle() {
    bool worked = false;
    for (load_globals(); work_once(); load_globals()) {
      worked = true;
      maybe_commit();
    }
    return worked;
  }

  bool work_once() {
    for (const auto& task : tasks_) {
      if (!task->engine().busy()) continue;
      if (!task->engine().only_moves_time()) {
        task->engine().resume();
      } else if (queues_.empty()) {
        task->engine().advance_one_node();
      } else {
        continue;  // What a step has released must cross its repartition before time moves on behind that.
      }
      return true;
    }
    if (queues_.empty()) return false;
    Message* const next = queues_.front().get();
    const Topic& topic = topics_[next->topic()];
    // What falls due before it may also have to cross a repartition first.
    if (!topic.task->engine().ready_for(topic.input, next->record()) || queues_.front().get() != next) return true;
    const std::unique_ptr<Message> message = queues_.pop();
    topic.task->engine().process(topic.input, message->record());
    return true;
  }

  void commit() {
    for (const auto& task : tasks_) task->commit();
  }

  void maybe_commit() {
    if (!options_.random_commits) {
      commit();
      return;
    }
    for (const auto& task : tasks_) {
      if (random_() % commit_one_in_ != 0) continue;
      task->commit();
      if (!options_.random_commits->restarts || random_() % 2 != 0) continue;
      add_drops(*task, earlier_drops_);
      task->restart(options_.wall_clock);
    }
  }

  std::shared_ptr<const Graph> graph_;
  LoweredPlan plan_;
  DriverOptions options_;
  std::function<void(const DriverOutput&)> emit_;
  std::mt19937_64 random_;
  std::uint64_t commit_one_in_ = 1;

  std::unique_ptr<CallService> calls_ = make_canned_calls(options_.answer_call);
  std::vector<Global> globals_;
  std::vector<std::unique_ptr<MemoryTask>> tasks_;
  std::map<std::string, std::size_t, std::less<>> topic_numbers_;
  std::vector<Topic> topics_;
  std::vector<std::pair<std::string, Topic>> patterns_;  // Each with what its topics start as.
  std::size_t matched_topics_ = 0;
  TopicQueues<std::unique_ptr<Message>> queues_;
  std::deque<Message> for_globals_;
  DropTotals earlier_drops_;  // Of engines that restarts have replaced.
};

Driver::Driver(std::shared_ptr<const Graph> graph, const DriverOptions& options,
               std::function<void(const DriverOutput&)> emit)
    : run_(std::make_unique<Run>(std::move(graph), options, std::move(emit))) {}
Driver::~Driver() = default;

void Driver::pipe(const DriverInput& input) { run_->pipe(input); }
void Driver::set_wall_clock(Millis now) { run_->set_wall_clock(now); }
void Driver::finish() { run_->finish(); }
void Driver::drain() { run_->drain(); }
std::shared_ptr<const state::StoreReader> Driver::store(std::string_view name) const { return run_->store(name); }
void Driver::for_each_drop_count(const std::function<void(const DropCount&)>& visit) const {
  run_->for_each_drop_count(visit);
}

}  // namespace millrace::topology
