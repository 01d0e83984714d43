#include "worker/engine/taps.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace millrace::topology {
namespace {

constexpr std::size_t kMaxFailureBytes = 500;

}  // namespace

void Taps::keep_time(State& state) {
  const Millis now = clock_.steady_ms();
  const std::chrono::microseconds earned((now - std::exchange(state.saved_at, now)) * kCpuPercent * 10);
  state.saved_cpu = std::min<std::chrono::nanoseconds>(state.saved_cpu + earned, kMostSavedCpu);
  std::erase_if(state.taps, [&](const auto& tap) { return tap.second->expires_at <= now; });
  any_ = !state.taps.empty();
}

bool Taps::looks(const State& state, Tap& tap) {
  if (tap.caught.lines.size() >= tap.room) return false;
  const bool can = state.saved_cpu.count() > 0 && tap.bytes < kMaxBytes && tap.caught.lines.size() < kMaxLines;
  tap.caught.sampled = tap.caught.sampled || !can;
  return can;
}

std::optional<Taps::Catch> Taps::poll(const std::string& id, std::size_t step, std::size_t wanted, Render render) {
  const auto state = state_.lock();
  keep_time(*state);
  if (!state->taps.contains(id)) {
    if (wanted > 0 && state->taps.size() == kMaxTaps) return std::nullopt;
    state->taps[id] = std::make_shared<Tap>(Tap{.step = step, .render = std::move(render)});
  }
  Tap& tap = *state->taps.at(id);
  Catch caught = std::exchange(tap.caught, {});
  if (caught.lines.size() > wanted) caught.lines.resize(wanted);
  tap.bytes = 0;
  tap.room = wanted - caught.lines.size();
  tap.expires_at = clock_.steady_ms() + kLeaseMs;
  if (wanted == 0) state->taps.erase(id);
  any_ = !state->taps.empty();
  return caught;
}

std::set<std::size_t> Taps::tapped_steps() {
  const auto state = state_.lock();
  keep_time(*state);
  std::set<std::size_t> steps;
  for (const auto& [id, tap] : state->taps) {
    if (looks(*state, *tap)) steps.insert(tap->step);
  }
  return steps;
}

bool Taps::offer(std::size_t step, const Record& record) {
  std::chrono::nanoseconds charged_to = clock_.thread_times().cpu;
  std::vector<std::shared_ptr<Tap>> looking;
  {
    const auto state = state_.lock();
    for (const auto& [id, tap] : state->taps) {
      if (tap->step == step && looks(*state, *tap)) looking.push_back(tap);
    }
  }
  for (const std::shared_ptr<Tap>& tap : looking) {
    std::optional<std::string> line;
    std::optional<std::string> failure;
    try {
      line = tap->render(record);
    } catch (const std::exception& error) {
      failure = std::string(error.what()).substr(0, kMaxFailureBytes);
    }
    const std::chrono::nanoseconds now = clock_.thread_times().cpu;
    const auto state = state_.lock();
    state->saved_cpu -= now - std::exchange(charged_to, now);
    ++tap->caught.seen;
    if (failure && ++tap->caught.failed == 1) tap->caught.failure = std::move(*failure);
    if (!line) continue;
    tap->bytes += line->size();
    tap->caught.lines.push_back(std::move(*line));
  }
  return !looking.empty();
}

}  // namespace millrace::topology
