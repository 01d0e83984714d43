#include "worker/engine/engine.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/log.h"
#include "worker/engine/combiner.h"
#include "worker/engine/failures.h"
#include "worker/engine/payload.h"
#include "worker/engine/processors/streams.h"

namespace millrace::topology {
namespace {

// Each advance of an idle task's stream time costs a commit.
constexpr Millis kIdleAdvanceEvery = 1000;
constexpr Millis kLogDropsEvery = 60'000;

using processors::kNoTime;

bool follows_table_grouping(const Graph& graph, std::size_t node) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& parent) {
    return parent.step.subtracts && std::ranges::count(parent.children, node, &Edge::child) > 0;
  });
}

}  // namespace

// One node in one task.
class Engine::ProcessorNode final : public UserContext {
 public:
  struct Link {
    ProcessorNode* child;
    bool right;
  };

  ProcessorNode(Engine& engine, const Node& node) : node(node), drops(node.at, engine.logs_drops_), engine_(engine) {}

  void forward(const Record& record) override {
    for (const Link& link : links) follow(link, record);
  }

  void forward_to(std::size_t branch, const Record& record) override { follow(links.at(branch), record); }

  void forward_late(const Record& record) override {
    if (late != nullptr) follow({late, false}, record);
  }

  void forward_to_child(std::string_view name, const Record& record) override {
    bool found = false;
    for (const Link& link : links) {
      if (link.child->node.at.name != name) continue;
      found = true;
      follow(link, record);
    }
    if (!found) throw expr::ValueError(fmt::format("the processor has no child called {:?}", name));
  }

  void count_drop(processors::Drop reason) override { drops.count(reason, position()); }
  void count_late(Millis behind) override { drops.count(processors::Drop::kLate, position(), behind); }

  void fail(const Record& record, const expr::ValueError& error) override {
    if (node.on_stream && record.value.is_null()) {
      count_drop(processors::Drop::kNullValue);
      return;
    }
    engine_.on_failure(*this, is_sink(node) ? Stage::kProduce : Stage::kEvaluate, record, error.what());
  }

  // After an exception the engine is not used again.
  void send_held(const std::function<void()>& send) override {
    const auto input = std::exchange(engine_.in_hand_, std::nullopt);
    send();
    engine_.in_hand_ = input;
  }

  [[nodiscard]] processors::StoreLocation store(std::string_view name) override {
    const std::vector<state::StoreDefinition>& stores = engine_.plan_.shape.stores;
    for (std::size_t index = 0; index < stores.size(); ++index) {
      if (stores[index].name == name) return {engine_.state_, index, false, engine_.output_.max_entry_bytes(index)};
    }
    const std::vector<GlobalSource>& globals = engine_.graph_.globals();
    for (std::size_t index = 0; index < globals.size(); ++index) {
      if (globals[index].store == name) return {engine_.globals_.at(index), 0, true};
    }
    throw std::logic_error(fmt::format("the task has no store {}", name));
  }

  [[nodiscard]] const processors::StoreSpec* store_spec(std::string_view name) const override {
    const bool named = std::find(node.stores.begin(), node.stores.end(), name) != node.stores.end();
    return named ? engine_.graph_.store(name) : nullptr;
  }

  void hold_bytes(std::size_t bytes) override { engine_.held_bytes_ += bytes; }

  void request_resume() override {
    if (!std::exchange(asked_to_resume, true)) ++engine_.resumes_asked_;
  }

  std::uint64_t schedule(TimerClock clock, Millis interval, std::function<void(Millis)> fire) override {
    if (interval < 1) throw std::invalid_argument("a timer's interval must be at least 1 ms");
    const auto guarded = [this, fire = std::move(fire)](Millis now) {
      try {
        fire(now);
      } catch (const expr::ValueError& error) {
        fail({.timestamp = now}, error);
      }
    };
    const std::uint64_t id = ++engine_.newest_timer_;
    if (clock == TimerClock::kWallClock) {
      engine_.wall_timers_.add(id, wall_clock() + interval, interval, guarded);
    } else {
      // Beats count from the epoch, so a task that restarts can take them up where it left off.
      const bool restarted = engine_.starting_ && stream_time() != kNoTime;
      engine_.stream_timers_.add(id, restarted ? Timers::beat_after(stream_time(), 0, interval) : 0, interval, guarded);
    }
    return id;
  }

  void cancel(std::uint64_t timer) override {
    engine_.stream_timers_.cancel(timer);
    engine_.wall_timers_.cancel(timer);
  }

  [[nodiscard]] processors::SavedTimes& times() override { return saved_times; }
  [[nodiscard]] Millis& order_time() override { return engine_.order_time_; }
  [[nodiscard]] bool takes_early_records() const override { return engine_.takes_early_records_; }
  [[nodiscard]] int partition() const override { return engine_.partition_; }
  [[nodiscard]] bool merges_updates() const override { return engine_.merge_updates_ && node.may_merge_updates; }
  [[nodiscard]] bool feeds_subtraction() const override { return node.feeds_subtraction; }
  [[nodiscard]] std::size_t slice_size() const override { return engine_.slice_size_; }
  [[nodiscard]] Millis stream_time() const override { return engine_.stream_time_; }
  [[nodiscard]] Millis wall_clock() const override { return engine_.wall_clock_; }
  [[nodiscard]] std::optional<Position> position() const override { return engine_.position(); }

  const Node& node;
  DropCounter drops;
  std::vector<Link> links;
  ProcessorNode* late = nullptr;
  processors::SavedTimes saved_times;
  bool asked_to_resume = false;
  bool warned = false;
  std::unique_ptr<processors::Processor> processor;

 private:
  static void follow(const Link& link, const Record& record) {
    try {
      if (link.right) {
        link.child->processor->process_right(record);
      } else {
        link.child->processor->process(record);
      }
    } catch (const expr::ValueError& error) {
      link.child->fail(record, error);
    }
  }

  Engine& engine_;
};

Engine::Engine(const Graph& graph, const TaskPlan& plan, const TaskSetup& setup, std::size_t slice_size)
    : graph_(graph),
      plan_(plan),
      partition_(setup.partition),
      state_(setup.state),
      globals_(setup.globals.begin(), setup.globals.end()),
      output_(*setup.output),
      merge_updates_(setup.merge_updates),
      watermarks_(setup.watermarks && plan.shape.has_watermarks()),
      takes_early_records_(watermarks_ && plan.shape.lanes.front().lead_ms > 0),
      logs_drops_(setup.logs_drops),
      slice_size_(slice_size),
      wall_clock_(setup.wall_clock),
      drops_logged_at_(setup.wall_clock) {
  Progress progress = decode_progress(setup.progress);
  stream_time_ = progress.stream_time;
  for (const std::size_t node : plan.nodes)
    processor_nodes_.push_back(std::make_unique<ProcessorNode>(*this, graph.nodes()[node]));
  for (const std::unique_ptr<ProcessorNode>& processor_node : processor_nodes_) {
    const Node& node = processor_node->node;
    for (const Edge& edge : node.children) processor_node->links.push_back({processor_node_of(edge.child), edge.right});
    if (node.late) processor_node->late = processor_node_of(*node.late);
    if (!node.time_name.empty()) processor_node->saved_times = progress.steps[progress_id(node.time_name)];
  }
  for (const std::vector<std::size_t>& sources : plan.sources) {
    std::vector<Reader>& readers = readers_.emplace_back();
    for (const std::size_t node : sources)
      readers.push_back({SourceReader(graph.nodes()[node]), processor_node_of(node)});
  }
  if (watermarks_) start_lanes(progress);
  make_processors();
  starting_ = false;
}

Engine::~Engine() = default;

Engine::ProcessorNode* Engine::processor_node_of(std::size_t node) const {
  const auto found = std::lower_bound(plan_.nodes.begin(), plan_.nodes.end(), node);
  if (found == plan_.nodes.end() || *found != node) return nullptr;
  return processor_nodes_[static_cast<std::size_t>(found - plan_.nodes.begin())].get();
}

void Engine::start_lanes(const Progress& progress) {
  const Subtopology& shape = plan_.shape;
  // Where no lane's time was committed, stream time will do; but not if unsorted records may have carried it off.
  const Millis otherwise = std::ranges::any_of(shape.inputs, &InputTopic::sorted) ? kNoTime : stream_time_;
  lane_of_.resize(shape.inputs.size());
  for (const Lane& lane : shape.lanes) {
    for (const std::size_t input : lane.inputs) lane_of_[input] = lane_times_.size();
    const auto committed = progress.lanes.find(lane.id);
    lane_times_.push_back(committed == progress.lanes.end() ? otherwise : committed->second);
    order_time_ = std::max(order_time_, lane_times_.back());
  }
}

OrderTimeOf Engine::order_time_at(const Node& sink) {
  if (!watermarks_ || sink.timing.clocks.empty()) return {};
  std::vector<const Millis*> times;
  for (const std::size_t node : sink.timing.clocks) {
    if (!is_source(graph_.nodes()[node])) times.push_back(&processor_node_of(node)->saved_times.observed);
    for (std::size_t input = 0; input < plan_.sources.size(); ++input) {
      if (std::ranges::count(plan_.sources[input], node) > 0) times.push_back(&lane_times_[lane_of_[input]]);
    }
  }
  sink_clocks_.push_back({progress_id(sink.sink.topic), times});
  if (!sink.timing.after_table_join) return [this](const Record& /*record*/) { return order_time_; };
  // A row's changes must keep their order, whichever side each comes from. A window's fall due together.
  return [this, times](const Record& record) {
    return record.window ? order_time_
                         : **std::ranges::max_element(times, {}, [](const Millis* time) { return *time; });
  };
}

void Engine::make_processors() {
  for (std::size_t index = 0; index < processor_nodes_.size(); ++index) {
    ProcessorNode& processor_node = *processor_nodes_[index];
    const Node& node = processor_node.node;
    switch (node.role) {
      case Role::kSource:
      case Role::kRepartitionSource:
        processor_node.processor = processors::pass_through().make(processor_node);
        break;
      case Role::kStep:
        processor_node.processor = node.step.make(processor_node);
        break;
      case Role::kUserStep:
        processor_node.processor = node.make_user_processor(processor_node);
        break;
      case Role::kSink:
      case Role::kRepartitionSink: {
        const auto make = follows_table_grouping(graph_, plan_.nodes[index]) ? make_group_writer : make_sink_writer;
        processor_node.processor =
            make(node, processor_node, output_, plan_.outputs.at(plan_.nodes[index]), order_time_at(node));
        if (merge_updates_ && node.may_combine) {
          processor_node.processor = make_combiner(node, processor_node, std::move(processor_node.processor));
        }
        break;
      }
    }
  }
}

Millis Engine::event_time(std::size_t input, const InputRecord& record) {
  return readers_[input].front().source.event_time(record, wall_clock_);
}

void Engine::process(std::size_t input, const InputRecord& record) {
  silence_.reset();
  in_hand_ = {.input = input, .raw = &record};
  InputHeaders headers(record.headers);
  for (Reader& reader : readers_[input]) {
    Record decoded{.headers = headers.if_any()};
    in_hand_->source = &reader.processor_node->node;
    in_hand_->decoded = &decoded;
    if (!read(reader, record, decoded)) continue;
    stream_time_ = std::max(stream_time_, decoded.timestamp);
    if (watermarks_ && &reader == &readers_[input].front()) place_in_time(input, record, decoded);
    reader.processor_node->forward(decoded);
  }
  in_hand_.reset();
  stream_timers_.fire_due(stream_time_, newest_timer_);
}

void Engine::place_in_time(std::size_t input, const InputRecord& raw, const Record& decoded) {
  const std::optional<Millis> carried =
      plan_.shape.inputs[input].repartition ? order_time_in(raw.value.value_or("")) : std::nullopt;
  Millis& lane_time = lane_times_[lane_of_[input]];
  order_time_ = std::max(lane_time, carried.value_or(decoded.timestamp));
  if (!takes_early_records_) lane_time = order_time_;
}

void Engine::reach(std::size_t lane, Millis time) {
  if (time <= lane_times_[lane]) return;
  lane_times_[lane] = time;
  order_time_ = std::max(order_time_, time);
  silence_.reset();
}

void Engine::share_clocks(const Progress& furthest) {
  // Behind no repartition, a step keeps its own partition's time unless that would hold up a later task.
  const bool behind_repartition = std::ranges::any_of(plan_.shape.inputs, &InputTopic::sorted);
  if (!behind_repartition && !holds_results()) return;
  for (std::size_t lane = 0; lane < lane_times_.size() && behind_repartition && !takes_early_records_; ++lane) {
    const auto shared = furthest.lanes.find(plan_.shape.lanes[lane].id);
    if (shared != furthest.lanes.end()) reach(lane, shared->second);
  }
  Advance advance;
  for (const std::unique_ptr<ProcessorNode>& processor_node : processor_nodes_) {
    const auto shared = furthest.steps.find(progress_id(processor_node->node.time_name));
    Millis time =
        std::max(processor_node->saved_times.latest, shared == furthest.steps.end() ? kNoTime : shared->second.latest);
    if (takes_early_records_) time = std::min(time, lane_times_.front());
    // Also where time stands: a stream join may still hold records that are overdue.
    advance.times.push_back(processor_node->node.timing.shares_clock ? time : kNoTime);
  }
  if (behind_repartition && !takes_early_records_) stream_time_ = std::max(stream_time_, furthest.stream_time);
  advancing_ = std::move(advance);
}

bool Engine::holds_results() const {
  return std::ranges::any_of(processor_nodes_, [](const std::unique_ptr<ProcessorNode>& processor_node) {
    return processor_node->node.timing.shares_clock && processor_node->saved_times.observed != kNoTime &&
           processor_node->processor->awaits_time();
  });
}

bool Engine::read(Reader& reader, const InputRecord& input, Record& record) {
  try {
    if (reader.source.read(input, wall_clock_, record)) return true;
    reader.processor_node->count_drop(processors::Drop::kNullValue);
  } catch (const expr::ValueError& error) {
    on_failure(*reader.processor_node, Stage::kDecode, record, error.what());
  }
  return false;
}

void Engine::on_failure(ProcessorNode& processor_node, Stage stage, const Record& record, std::string_view message) {
  Failure failure{.stage = stage, .at = &processor_node.node.at, .message = message, .position = position()};
  const Record& nearest = in_hand_ ? *in_hand_->decoded : record;
  std::optional<std::string> key;
  std::optional<std::string> value;
  if (original_source() != nullptr || stage == Stage::kDecode) {
    failure.key = in_hand_->raw->key;
    failure.value = in_hand_->raw->value;
  } else {
    key = plain_bytes(nearest.key);
    value = plain_bytes(nearest.value);
    failure.key = key;
    failure.value = value;
  }

  const ErrorAction action = decide(graph_.options().on_error, failure);
  if (!std::exchange(processor_node.warned, true)) {
    log::warn("{} (this step's further failures are only counted)", describe_failure(failure));
  }
  processor_node.drops.count(action);
  // However many steps fail on one input, whoever replays the letters must meet it once.
  if (action == ErrorAction::kSkip || (in_hand_ && std::exchange(in_hand_->dead_lettered, true))) return;
  const Millis time = in_hand_ ? in_hand_->raw->timestamp : record.timestamp;
  send_dead_letter(output_, *plan_.dead_letter_output, failure, nearest.header_list(),
                   time >= 0 && time <= wall_clock_ ? time : wall_clock_);
}

const Source* Engine::original_source() const {
  return in_hand_ && in_hand_->source->role == Role::kSource ? &in_hand_->source->source : nullptr;
}

std::optional<Position> Engine::position() const {
  if (!in_hand_) return std::nullopt;
  return Position{plan_.shape.inputs[in_hand_->input].topic, partition_, in_hand_->raw->offset};
}

void Engine::tick(Millis wall_clock, std::optional<Millis> caught_up_at) {
  if (!caught_up_at) {
    silence_.reset();
  } else if (!silence_) {
    silence_ = {.since = wall_clock_, .stream_time = stream_time_};
  }
  wall_clock_ = wall_clock;
  wall_timers_.fire_due(wall_clock_, newest_timer_);
  if (caught_up_at) advance_if_idle(*caught_up_at);
  if (wall_clock_ - drops_logged_at_ < kLogDropsEvery) return;
  drops_logged_at_ = wall_clock_;
  for (const std::unique_ptr<ProcessorNode>& processor_node : processor_nodes_) processor_node->drops.log_further();
}

// Stream time keeps pace with the wall clock but does not jump to it, which would make all the rest of a replay late.
void Engine::advance_if_idle(Millis caught_up_at) {
  const std::optional<Millis>& after = graph_.options().idle_advance;
  if (!after || !silence_ || stream_time_ == kNoTime || busy()) return;
  const Millis silent_for = caught_up_at - silence_->since;
  if (silent_for < *after || wall_clock_ - silence_->advanced_at < std::min(*after, kIdleAdvanceEvery)) return;
  silence_->advanced_at = wall_clock_;
  stream_time_ = std::max(stream_time_, silence_->stream_time + silent_for);
  advancing_ = {std::vector(processor_nodes_.size(), stream_time_)};
}

void Engine::advance_next_node() {
  processors::Processor& processor = *processor_nodes_[advancing_->next]->processor;
  processor.flush();
  if (resumes_asked_ > 0) return;
  if (const Millis time = advancing_->times[advancing_->next]; time != kNoTime) processor.advance_time(time);
  if (++advancing_->next < processor_nodes_.size()) return;
  advancing_.reset();
  stream_timers_.fire_due(stream_time_, newest_timer_);
}

void Engine::resume() {
  while (resumes_asked_ == 0 && advancing_) advance_next_node();
  for (auto processor_node = processor_nodes_.rbegin(); processor_node != processor_nodes_.rend(); ++processor_node) {
    if (!std::exchange((*processor_node)->asked_to_resume, false)) continue;
    --resumes_asked_;
    (*processor_node)->processor->resume();
    return;
  }
}

bool Engine::has_pending_timer() const {
  if (resumes_asked_ > 0 || !wall_timers_.empty()) return true;
  // Otherwise only a record moves stream time.
  if (!graph_.options().idle_advance || stream_time_ == kNoTime) return false;
  return !stream_timers_.empty() ||
         std::any_of(processor_nodes_.begin(), processor_nodes_.end(),
                     [](const auto& processor_node) { return processor_node->processor->awaits_time(); });
}

void Engine::flush() {
  for (const std::unique_ptr<ProcessorNode>& processor_node : processor_nodes_) processor_node->processor->flush();
  held_bytes_ = 0;
}

void Engine::end_time_at(std::size_t node) {
  if (ProcessorNode* processor_node = processor_node_of(node))
    processor_node->processor->advance_time(processors::kEndOfTime);
}

Progress Engine::progress() const {
  Progress progress{.stream_time = stream_time_};
  for (const std::unique_ptr<ProcessorNode>& processor_node : processor_nodes_) {
    if (!processor_node->node.time_name.empty())
      progress.steps[progress_id(processor_node->node.time_name)] = processor_node->saved_times;
  }
  if (!watermarks_) return progress;
  progress.busy = busy();
  progress.holding = holds_results();
  for (std::size_t lane = 0; lane < lane_times_.size(); ++lane)
    progress.lanes[plan_.shape.lanes[lane].id] = lane_times_[lane];
  for (const auto& [topic, times] : sink_clocks_) {
    Millis& promise = progress.promises.try_emplace(topic, processors::kEndOfTime).first->second;
    // What is left of sliced work may be due at any time up to a step's own.
    for (const Millis* time : times) promise = std::min(promise, progress.busy ? kNoTime : *time);
  }
  return progress;
}

void Engine::for_each_drop_count(const std::function<void(const DropCount&)>& visit) const {
  for (const std::unique_ptr<ProcessorNode>& processor_node : processor_nodes_) processor_node->drops.for_each(visit);
}

}  // namespace millrace::topology
