#include "worker/engine/step_probe.h"

#include <algorithm>
#include <random>
#include <string>
#include <utility>

#include "worker/engine/probes.h"

namespace millrace::topology {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

constexpr std::uint32_t kRecordGap = 512;
constexpr std::uint32_t kChoreGap = 16;
constexpr std::uint64_t kCallsPerGap = 32;  // The gaps grow by one with this many calls.
// Of the sampled records, every other one is watched for its fields at first, and then one in eight.
constexpr std::uint64_t kFirstSamples = 64;

// What a lap takes with nothing in it, which is as much as a cheap step does.
nanoseconds empty_lap() {
  static const nanoseconds least = [] {
    nanoseconds found = nanoseconds::max();
    for (int i = 0; i < 100; ++i) {
      const Clock::time_point start = Clock::now();
      found = std::min<nanoseconds>(found, Clock::now() - start);
    }
    return found;
  }();
  return least;
}

}  // namespace

std::uint32_t Stride::next() {
  thread_local std::minstd_rand random;
  const auto mean = static_cast<std::uint32_t>(std::min<std::uint64_t>(1 + (planned_ / kCallsPerGap), mean_gap_));
  const auto gap = static_cast<std::uint32_t>(1 + (random() % ((2 * mean) - 1)));
  left_ = gap;
  planned_ += gap;
  return std::exchange(gap_, gap);
}

StepProbe::StepProbe(Probes* probes, std::size_t step)
    : records(probes != nullptr ? kRecordGap : 0),
      peeks(probes != nullptr ? kRecordGap : 0),
      chores(probes != nullptr ? kChoreGap : 0),
      probes_(probes),
      step_(step) {}

StepProbe::Sample::Sample(StepProbe& probe, Stride& stride) : probe_(probe), weight_(stride.next()) {
  probe.sampling_ = probe.watched = true;
  if (&stride == &probe.records) {
    const std::uint64_t number = probe.record_samples_++;
    if (number % (number < kFirstSamples ? 2 : 8) == 0) {
      probe.untimed_ += weight_;
      watcher_.emplace(&probe.notes_);
      return;
    }
    weight_ += std::exchange(probe.untimed_, 0);
  }
  probe.timing_ = true;
  probe.laps_ = {};
  cpu_at_start_ = probe.probes_->clock().thread_times().cpu;
  probe.start_lap();
}

StepProbe::Sample::~Sample() {
  if (!watcher_) {
    probe_.end_lap();
    // The laps also have any time for which the thread did not run. Its own clock is too slow to read for each.
    probe_.cpu_ += weight_ * std::min(probe_.laps_, probe_.probes_->clock().thread_times().cpu - cpu_at_start_);
  }
  probe_.sampling_ = probe_.timing_ = false;
  probe_.watched = probe_.tapped_ || probe_.feeds_tap_;
}

StepProbe::Pause::Pause(StepProbe& probe) : probe_(probe) { probe_.end_lap(); }

StepProbe::Pause::~Pause() { probe_.start_lap(); }

void StepProbe::start_lap() {
  if (timing_) lap_start_ = Clock::now();
}

void StepProbe::end_lap() {
  if (!timing_) return;
  const nanoseconds lap = Clock::now() - lap_start_;
  laps_ += std::max(lap - empty_lap(), nanoseconds(0));
}

void StepProbe::set_tapped(bool tapped, bool feeds_tap) {
  tapped_ = tapped;
  feeds_tap_ = feeds_tap;
  watched = sampling_ || tapped || feeds_tap;
}

void StepProbe::offer(const Record& record) {
  if (tapped_ && !probes_->taps.offer(step_, record)) set_tapped(false, feeds_tap_);
}

void StepProbe::report(const DropCounter& drops, bool is_sink) {
  StepCounts more{.in = records.calls() - reported_in_, .out = out - reported_out_, .cpu = cpu_};
  std::uint64_t dropped = 0;
  drops.for_each([&](const DropCount& count) {
    const std::uint64_t further = count.records - std::exchange(reported_drops_[count.reason], count.records);
    if (further > 0) more.dropped[std::string(count.reason)] = further;
    dropped += further;
  });
  if (probes_ == nullptr || more.in + more.out + dropped == 0) return;
  if (is_sink) more.out = more.in - std::min(more.in, dropped);
  probes_->add(step_, more, notes_);
  reported_in_ = records.calls();
  reported_out_ = out;
  cpu_ = {};
  notes_ = {};
}

}  // namespace millrace::topology
