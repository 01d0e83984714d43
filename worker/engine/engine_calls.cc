// The engine's `call` steps, and the inputs that their waiting records stem from.
#include <algorithm>
#include <stdexcept>
#include <utility>

#include "worker/engine/caller.h"
#include "worker/engine/engine.h"
#include "worker/engine/failures.h"
#include "worker/engine/probes.h"
#include "worker/engine/processor_node.h"
#include "worker/engine/processors/held_record.h"

namespace millrace::topology {
namespace {

constexpr std::size_t kMostLettersRemembered = 4096;

enum InputPart : std::uint8_t { kTopic, kIsRepartition, kOffset, kOrigin, kInputParts };

Value bytes_or_null(NullableBytes bytes) { return bytes ? Value::bytes(*bytes) : Value(); }
NullableBytes bytes_in(const Value& value) { return value.is(expr::Kind::kBytes) ? value.text() : NullableBytes(); }

// Without the applicationId, which a clone of the app does not share.
std::string_view lasting_name(const InputTopic& input, const AppOptions& options) {
  return std::string_view(input.topic).substr(input.repartition ? options.application_id.size() : 0);
}

}  // namespace

void Engine::make_caller(ProcessorNode& node, const TaskSetup& setup) {
  if (setup.calls == nullptr) throw std::logic_error("the task has a call step, and nothing to answer it");
  const auto& step = std::get<steps::Call>(node.planned.step);
  const auto identify = [this] {
    return in_hand_ ? std::optional(Caller::InputId(in_hand_->input, in_hand_->raw->offset)) : std::nullopt;
  };
  const auto blame = [this](const Record& record) {
    const Record& nearest = in_hand_ ? *in_hand_->decoded : record;
    const std::optional<Position> origin = original_source() == nullptr ? origin_of(nearest, plan_) : std::nullopt;
    return origin ? origin : position();
  };
  Caller::Inputs inputs{.identify = identify,
                        .keep = [this] { return keep_input(); },
                        .with = [this](const Value& kept, const auto& send) { with_input(kept, send); },
                        .blame = blame,
                        .order_time = order_time_at(node.planned)};
  auto caller = std::make_unique<Caller>(node, step.definition, plan_.stores.at(step.store),
                                         setup.calls->open(step.definition, setup.on_answer), std::move(inputs));
  callers_.push_back(caller.get());
  node.processor = std::move(caller);
}

// All that a dead letter would hold. It is kept whatever `onError` says, since that may change while the record waits.
Value Engine::keep_input() const {
  if (!in_hand_) return {};
  const InputTopic& topic = task_.subtopology.inputs[in_hand_->input];
  const InputRecord& raw = *in_hand_->raw;
  const Record& decoded = *in_hand_->decoded;
  const Record letter{.key = topic.repartition ? decoded.key : bytes_or_null(raw.key),
                      .value = topic.repartition ? decoded.value : bytes_or_null(raw.value),
                      .timestamp = raw.timestamp,
                      .headers = decoded.headers};
  return processors::pack_record(
      letter,
      processors::pack({Value::string(lasting_name(topic, plan_.options)), Value::boolean(topic.repartition),
                        Value::integer(raw.offset), topic.repartition ? processors::pack_origin(decoded) : Value()}));
}

// After an exception the engine is not used again.
void Engine::with_input(const Value& kept, const std::function<void()>& send) {
  const auto run = [&](std::optional<InHand> input) {
    std::swap(in_hand_, input);
    sends_answer_ = true;
    send();
    sends_answer_ = false;
    in_hand_ = input;
  };
  if (kept.is_null()) return run(std::nullopt);
  const std::span<const Value> parts = processors::unpack(processors::UnpackedRecord::extra_of(kept), kInputParts);
  const std::vector<InputTopic>& inputs = task_.subtopology.inputs;
  const auto topic = std::ranges::find_if(inputs, [&](const InputTopic& input) {
    return input.repartition == parts[kIsRepartition].as_bool() &&
           lasting_name(input, plan_.options) == parts[kTopic].text();
  });
  if (topic == inputs.end()) return run(std::nullopt);
  const auto index = static_cast<std::size_t>(topic - inputs.begin());
  const processors::HeldRecord held(kept, parts[kOrigin]);
  const Record& letter = held.record();
  const InputRecord raw{bytes_in(letter.key), bytes_in(letter.value), letter.timestamp, parts[kOffset].as_int()};
  run(InHand{.input = index, .raw = &raw, .source = &readers_[index].front().node->planned, .decoded = &letter});
}

// Its records fail at different times when they wait in a call.
bool Engine::is_first_letter_of_input() {
  if (std::exchange(in_hand_->dead_lettered, true)) return false;
  if (callers_.empty()) return true;
  const std::pair input(in_hand_->raw->offset, progress_id(task_.subtopology.inputs[in_hand_->input].topic));
  if (std::ranges::find(lettered_, input) != lettered_.end()) return false;
  if (lettered_.size() == kMostLettersRemembered) lettered_.pop_front();
  lettered_.push_back(input);
  return true;
}

void Engine::take_answers() {
  const bool has_skips = probes_ != nullptr && !probes_->skips.get()->empty();
  for (Caller* caller : callers_) {
    const std::optional<Position> oldest = has_skips ? caller->oldest_origin() : std::nullopt;
    if (oldest && is_asked_to_skip({.position = oldest})) caller->give_up_oldest();
    caller->take_answers();
  }
}

bool Engine::full() const { return std::ranges::any_of(callers_, &Caller::full); }

void Engine::for_each_call(const std::function<void(const Origin&, const CallStatistics&)>& visit) const {
  for (const Caller* caller : callers_) visit(caller->call().at, caller->statistics());
}

// As `busy`, but a call that has answers to send on does not count: their times are known.
bool Engine::is_in_slices() const {
  return advancing_ || std::ranges::any_of(nodes_, [](const std::unique_ptr<ProcessorNode>& node) {
           return node->asked_to_resume && !node->planned.is<steps::Call>();
         });
}

std::optional<Millis> Engine::time_held_by_calls() const {
  std::optional<Millis> earliest;
  for (const Caller* caller : callers_) {
    if (const std::optional<Millis> time = caller->held_time()) earliest = std::min(earliest.value_or(*time), *time);
  }
  return earliest;
}

}  // namespace millrace::topology
