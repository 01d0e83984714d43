#include "worker/engine/processor_node.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "worker/plan/traits.h"

namespace millrace::topology {

using processors::kNoTime;

void Engine::ProcessorNode::add_link(Link link) {
  links.push_back(link);
  link.child->probe.add_parent(probe);
  only_child_ = links.size() == 1 && link.port == 0 ? link.child : nullptr;
}

void Engine::ProcessorNode::forward_to_all(const Record& record) {
  for (const Link& link : links) deliver(link, record);
}

// The record is picked as a sample of the children's work, or this step is watched, or was until lately.
void Engine::ProcessorNode::forward_measured(const Record& record) {
  const std::uint32_t weight = probe.sent.next();
  const bool watched = probe.watched;
  std::optional<StepProbe::Pause> pause;
  if (watched) {
    probe.sent.interrupt();
    pause.emplace(probe);
    probe.offer(record);
  }
  for (const Link& link : links) {
    if (watched && link.child->planned.is_sink()) link.child->probe.offer(record);
    if (weight > 0) {
      deliver_sampled(link, record, weight);
    } else {
      deliver(link, record);
    }
  }
}

void Engine::ProcessorNode::send_watched(std::span<const Link> targets, const Record& record) {
  const StepProbe::Pause pause(probe);
  probe.offer(record);
  for (const Link& link : targets) follow_watched(link, record);
}

void Engine::ProcessorNode::follow_watched(const Link& link, const Record& record) {
  if (link.child->planned.is_sink()) link.child->probe.offer(record);
  follow(link, record);
}

void Engine::ProcessorNode::deliver_sampled(const Link& link, const Record& record, std::uint32_t weight) {
  const StepProbe::Sample sample(link.child->probe, weight, /*of_record=*/true);
  deliver(link, record);
}

// An idle task's flushes are not measured, so that the samples go to those with work in them.
void Engine::ProcessorNode::flush() {
  const std::uint64_t records = probe.records_in();
  if (std::exchange(records_when_flushed_, records) == records) return processor->flush();
  do_chore([this] { processor->flush(); });
}

void Engine::ProcessorNode::forward_to_child(std::string_view name, const Record& record) {
  bool found = false;
  for (const Link& link : links) {
    if (link.child->planned.at.name != name) continue;
    found = true;
    ++probe.out;
    send_watched({&link, 1}, record);
  }
  if (!found) throw expr::ValueError(fmt::format("the processor has no child called {:?}", name));
}

void Engine::ProcessorNode::fail(const Record& record, const expr::ValueError& error) {
  if (record.value.is_null() && traits_of(planned.step).on_stream) {
    count_drop(processors::Drop::kNullValue);
    return;
  }
  engine_.on_failure(*this, planned.is_sink() ? Stage::kProduce : Stage::kEvaluate, record, error.what());
}

processors::StoreLocation Engine::ProcessorNode::store(std::string_view name) {
  const std::vector<state::StoreDefinition>& stores = engine_.task_.subtopology.stores;
  for (std::size_t index = 0; index < stores.size(); ++index) {
    if (stores[index].name == name) return {engine_.state_, index, false, engine_.output_.max_entry_bytes(index)};
  }
  const std::vector<GlobalSource>& globals = engine_.plan_.globals;
  for (std::size_t index = 0; index < globals.size(); ++index) {
    if (globals[index].store == name) return {engine_.globals_.at(index), 0, true};
  }
  throw std::logic_error(fmt::format("the task has no store {}", name));
}

const StoreSpec* Engine::ProcessorNode::store_spec(std::string_view name) const {
  const bool named = std::find(planned.stores.begin(), planned.stores.end(), name) != planned.stores.end();
  return named ? &engine_.plan_.stores.find(name)->second : nullptr;
}

std::uint64_t Engine::ProcessorNode::schedule(TimerClock clock, Millis interval, std::function<void(Millis)> fire) {
  if (interval < 1) throw std::invalid_argument("a timer's interval must be at least 1 ms");
  const auto guarded = [this, fire = std::move(fire)](Millis now) {
    try {
      do_chore([&] { fire(now); });
    } catch (const expr::ValueError& error) {
      fail({.timestamp = now}, error);
    }
  };
  const std::uint64_t id = ++engine_.newest_timer_;
  if (clock == TimerClock::kWallClock) {
    engine_.wall_timers_.add(id, wall_clock() + interval, interval, guarded);
  } else {
    // The schedule counts from the epoch, so punctuation resumes on it after a restart.
    const bool restarted = engine_.starting_ && stream_time() != kNoTime;
    engine_.stream_timers_.add(id, restarted ? Timers::next_after(stream_time(), 0, interval) : 0, interval, guarded);
  }
  return id;
}

void Engine::ProcessorNode::cancel(std::uint64_t timer) {
  engine_.stream_timers_.cancel(timer);
  engine_.wall_timers_.cancel(timer);
}

}  // namespace millrace::topology
