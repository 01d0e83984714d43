// How the engine starts, and the way of a record through it.
#include "worker/engine/engine.h"

#include <algorithm>
#include <utility>

#include "common/base/log.h"
#include "common/base/secrets.h"
#include "worker/engine/combiner.h"
#include "worker/engine/failures.h"
#include "worker/engine/payload.h"
#include "worker/engine/processor_node.h"

namespace millrace::topology {
namespace {

// A source's records come from its reader, so this only lets the engine treat all nodes alike.
class SourceProcessor final : public processors::Processor {
 public:
  explicit SourceProcessor(processors::Context& context) : context_(context) {}
  void process(const Record& record) override { context_.forward(record); }

 private:
  processors::Context& context_;
};

}  // namespace

Engine::Engine(const LoweredPlan& plan, const TaskWiring& task, const TaskSetup& setup, std::size_t slice_size)
    : plan_(plan.logical),
      task_(task),
      partition_(setup.partition),
      state_(setup.state),
      globals_(setup.globals.begin(), setup.globals.end()),
      output_(*setup.output),
      merge_updates_(setup.merge_updates),
      watermarks_(setup.watermarks && task.subtopology.has_watermarks()),
      takes_early_records_(watermarks_ && task.subtopology.lanes.front().lead_ms > 0),
      logs_drops_(setup.logs_drops),
      slice_size_(slice_size),
      probes_(setup.probes),
      wall_clock_(setup.wall_clock),
      drops_logged_at_(setup.wall_clock) {
  EventTimeProgress progress = decode_progress(setup.progress);
  stream_time_ = progress.stream_time;
  for (const NodeId id : task.nodes) nodes_.push_back(std::make_unique<ProcessorNode>(*this, id));
  for (const std::unique_ptr<ProcessorNode>& node : nodes_) {
    const Node& planned = node->planned;
    for (const Edge& edge : planned.children) node->add_link({node_of(edge.child), edge.port});
    if (planned.late) node->late = node_of(*planned.late);
    if (!planned.time_name.empty()) node->saved_times = progress.steps[progress_id(planned.time_name)];
  }
  for (const std::vector<NodeId>& sources : task.sources) {
    std::vector<Reader>& readers = readers_.emplace_back();
    for (const NodeId id : sources)
      readers.push_back({SourceReader(plan_.nodes[id], plan_.reads_origins ? &plan_ : nullptr), node_of(id)});
  }
  for (const InputTopic& input : task.subtopology.inputs) topic_ids_.push_back(progress_id(input.topic));
  start_key_checks(setup.input_partitions, progress);
  if (watermarks_) start_lanes(progress);
  make_processors(plan, setup);
  find_followers();
  follow_probes();
  starting_ = false;
}

Engine::~Engine() = default;

Engine::ProcessorNode* Engine::node_of(NodeId id) const {
  const auto found = std::lower_bound(task_.nodes.begin(), task_.nodes.end(), id);
  if (found == task_.nodes.end() || *found != id) return nullptr;
  return nodes_[static_cast<std::size_t>(found - task_.nodes.begin())].get();
}

void Engine::start_key_checks(std::span<const int> input_partitions, EventTimeProgress& progress) {
  for (const KeyCheck& check : plan_.key_checks) {
    std::vector<Reader*> readers;
    int partitions = 1;  // The same for all of them.
    for (std::size_t input = 0; input < readers_.size(); ++input) {
      for (std::size_t index = 0; index < readers_[input].size(); ++index) {
        if (!std::ranges::binary_search(check.sources, task_.sources[input][index])) continue;
        readers.push_back(&readers_[input][index]);
        if (!input_partitions.empty()) partitions = input_partitions[input];
      }
    }
    if (readers.empty() || partition_ >= partitions || !KeyChecker::is_needed(check, partitions)) continue;
    KeyChecker& checker = *key_checkers_.emplace_back(
        std::make_unique<KeyChecker>(plan_, check, partition_, partitions, progress.steps[progress_id(check.name)]));
    for (Reader* reader : readers) {
      if (checker.watches(reader->node->planned)) reader->keys = &checker;
    }
    const std::vector<state::StoreDefinition>& stores = task_.subtopology.stores;
    for (std::size_t index = 0; index < stores.size(); ++index) {
      if (std::ranges::count(check.stores, stores[index].name) == 0) continue;
      checker.check_store(plan_.stores.at(stores[index].name), *state_->reader(index));
    }
  }
}

void Engine::make_processors(const LoweredPlan& plan, const TaskSetup& setup) {
  for (const NodeId id : task_.nodes) {
    ProcessorNode& node = *node_of(id);
    const Node& planned = node.planned;
    if (planned.is_source()) {
      node.processor = std::make_unique<SourceProcessor>(node);
    } else if (planned.is_sink()) {
      node.processor = make_sink_writer(planned, node, output_, task_.outputs.at(id), order_time_at(planned), plan_);
      const auto* repartition = planned.as<steps::WriteRepartition>();
      if (merge_updates_ && repartition != nullptr && repartition->combines) {
        node.processor = make_combiner(*repartition->key_format, node, std::move(node.processor));
      }
    } else if (planned.is<steps::Call>()) {
      make_caller(node, setup);
    } else {
      node.processor = plan.make_processor[id](node);
    }
  }
}

Millis Engine::event_time(std::size_t input, const InputRecord& record) {
  Reader& reader = readers_[input].front();
  StepProbe& probe = reader.node->probe;
  const RecordOrigin here{topic_ids_[input], partition_, record.offset, task_.subtopology.inputs[input].topic};
  return probe.measure(probe.peeks, [&] { return reader.source.event_time(record, wall_clock_, &here); });
}

void Engine::process(std::size_t input, const InputRecord& record) {
  silence_.reset();
  if (!to_skip_.empty() && skip_if_asked(input, record)) return;
  in_hand_ = {.input = input, .raw = &record};
  InputHeaders headers(record.headers);
  const InputTopic& topic = task_.subtopology.inputs[input];
  const RecordOrigin here{topic_ids_[input], partition_, record.offset, topic.topic};
  for (Reader& reader : readers_[input]) {
    Record decoded;  // An initializer would clear it with a slow `rep stos`.
    decoded.headers = headers.if_any();
    decoded.origin = topic.repartition ? nullptr : &here;
    in_hand_->source = &reader.node->planned;
    in_hand_->decoded = &decoded;
    if (!read(reader, record, decoded)) continue;
    if (!decoded.only_deletes) stream_time_ = std::max(stream_time_, decoded.timestamp);
    if (watermarks_ && &reader == &readers_[input].front()) place_in_time(input, record, decoded);
    reader.node->forward(decoded);
  }
  in_hand_.reset();
  if (!stream_timers_.empty()) stream_timers_.fire_due(stream_time_, newest_timer_);
}

[[gnu::always_inline]] inline void Engine::place_in_time(std::size_t input, const InputRecord& raw,
                                                         const Record& decoded) {
  Millis time = decoded.only_deletes ? 0 : decoded.timestamp;
  // An unsorted topic carries no order times.
  if (const InputTopic& topic = task_.subtopology.inputs[input]; topic.repartition) {
    time = order_time_in(raw.value.value_or("")).value_or(topic.sorted ? decoded.timestamp : time);
  }
  Millis& lane_time = lane_times_[lane_of_[input]];
  order_time_ = std::max(lane_time, time);
  if (!takes_early_records_) lane_time = order_time_;
}

[[gnu::always_inline]] inline bool Engine::read(Reader& reader, const InputRecord& input, Record& record) {
  try {
    StepProbe& probe = reader.node->probe;
    probe.measure(probe.records, [&] { reader.source.read(input, wall_clock_, record); });
    if (reader.keys != nullptr && input.key && !reader.keys->surely_passes(*input.key)) {
      reader.keys->check(reader.node->planned, *position(), *input.key, record);
    }
    return true;
  } catch (const expr::ValueError& error) {
    on_failure(*reader.node, Stage::kDecode, record, error.what());
  }
  return false;
}

void Engine::on_failure(ProcessorNode& node, Stage stage, const Record& record, std::string_view message) {
  const std::string shown = redact(message);
  Failure failure{.stage = stage, .at = &node.planned.at, .message = shown, .position = position()};
  const Record& nearest = in_hand_ ? *in_hand_->decoded : record;
  if (original_source() == nullptr) {
    if (in_hand_) failure.repartition_topic = failure.position->topic;
    if (const std::optional<Position> origin = origin_of(nearest, plan_)) failure.position = origin;
  }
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

  ErrorAction action = task_.dead_letter_output ? ErrorAction::kDeadLetter : ErrorAction::kSkip;
  if (is_asked_to_skip(failure)) {
    node.drops.count_requested(*failure.position);
  } else {
    action = apply_policy(failure);
    if (!std::exchange(node.warned, true)) {
      log::warn("{} (this step's further failures are only counted)", describe_failure(failure));
    }
    node.drops.count(action);
  }
  // However many steps fail on one input, whoever replays the letters must meet it once.
  if (action == ErrorAction::kSkip || (in_hand_ && !is_first_letter_of_input())) return;
  const Millis time = in_hand_ ? in_hand_->raw->timestamp : record.timestamp;
  send_dead_letter(output_, *task_.dead_letter_output, failure, nearest.header_list(),
                   time >= 0 && time <= wall_clock_ ? time : wall_clock_);
}

const Source* Engine::original_source() const {
  const auto* read = in_hand_ ? in_hand_->source->as<steps::ReadTopics>() : nullptr;
  return read != nullptr ? &read->source : nullptr;
}

std::optional<Position> Engine::position() const {
  if (!in_hand_) return std::nullopt;
  return Position{task_.subtopology.inputs[in_hand_->input].topic, partition_, in_hand_->raw->offset};
}

void Engine::resume() {
  while (resumes_asked_ == 0 && advancing_) advance_next_node();
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (!std::exchange((*node)->asked_to_resume, false)) continue;
    --resumes_asked_;
    (*node)->do_chore([&] { (*node)->processor->resume(); });
    return;
  }
}

void Engine::flush() {
  for (const std::unique_ptr<ProcessorNode>& node : nodes_) node->flush();
  held_bytes_ = 0;
  wants_commit_ = false;
}

void Engine::for_each_drop_count(const std::function<void(const DropCount&)>& visit) const {
  for (const std::unique_ptr<ProcessorNode>& node : nodes_) node->drops.for_each(visit);
}

}  // namespace millrace::topology
