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
constexpr std::uint64_t kMostGapFactor = 16;
constexpr std::uint32_t kChoreGap = 16;
constexpr std::uint64_t kCallsPerGap = 32;  // The gaps grow by one with this many calls.
// Of the sampled records, every other one is watched for its fields at first, and then one in eight.
constexpr std::uint64_t kFirstSamples = 64;
// A flush may send a whole commit's updates, and a lap costs as much as one of those does.
constexpr std::uint32_t kMostLaps = 256;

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
  std::uint32_t weight = 0;
  if (due_at_ == pick_at_) {
    thread_local std::minstd_rand random;
    const auto mean = static_cast<std::uint32_t>(std::min<std::uint64_t>(1 + (due_at_ / kCallsPerGap), mean_gap_));
    weight = std::exchange(gap_, static_cast<std::uint32_t>(1 + (random() % ((2 * mean) - 1))));
    pick_at_ += gap_;
  }
  left_ = pick_at_ - std::exchange(due_at_, pick_at_);
  return weight;
}

void Stride::pace() {
  if (least_gap_ == 0) return;
  const std::uint64_t now = calls();
  const std::uint64_t half = (now - std::exchange(paced_at_, now)) / 2;
  mean_gap_ = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(half, least_gap_, kMostGapFactor * least_gap_));
  // After a burst, a trickle must not wait for the end of a long gap.
  const std::uint64_t latest = now + (2 * std::uint64_t{mean_gap_});
  if (pick_at_ <= latest) return;
  gap_ -= static_cast<std::uint32_t>(pick_at_ - latest);
  pick_at_ = latest;
  due_at_ = std::min(due_at_, latest);
  left_ = due_at_ - now;
}

StepProbe::StepProbe(Probes* probes, std::size_t step)
    : sent(probes != nullptr ? kRecordGap : 0),
      records(probes != nullptr ? kRecordGap : 0),
      peeks(probes != nullptr ? kRecordGap : 0),
      chores(probes != nullptr ? kChoreGap : 0),
      probes_(probes),
      step_(step) {}

std::uint64_t StepProbe::records_in() const {
  std::uint64_t count = records.calls();
  for (const Stride* parent : from_parents_) count += parent->calls();
  return count;
}

void StepProbe::watch() {
  watched = sampling_ || tapped_ || feeds_tap_;
  if (watched) sent.interrupt();
}

StepProbe::Sample::Sample(StepProbe& probe, std::uint32_t weight, bool of_record) : probe_(probe), weight_(weight) {
  probe.sampling_ = true;
  probe.watch();
  if (of_record) {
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
  probe.lap_count_ = 0;
  cpu_at_start_ = probe.probes_->clock().thread_times().cpu;
  probe.start_lap();
}

StepProbe::Sample::~Sample() {
  if (!watcher_) {
    probe_.end_lap();
    probe_.laps_ += probe_.untimed_laps();
    // The laps also have any time for which the thread did not run. Its own clock is too slow to read for each.
    probe_.cpu_ += weight_ * std::min(probe_.laps_, probe_.probes_->clock().thread_times().cpu - cpu_at_start_);
  }
  probe_.sampling_ = probe_.timing_ = false;
  probe_.watch();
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
  if (++lap_count_ == 1) first_lap_ = laps_;
  if (lap_count_ < kMostLaps) return;
  out_at_last_lap_ = records_out();
  sampling_ = timing_ = false;
  watch();
}

// Each is taken to be like those that were timed. The first is not, since it has the work of getting started.
nanoseconds StepProbe::untimed_laps() const {
  if (lap_count_ < kMostLaps) return {};
  return (laps_ - first_lap_) * static_cast<std::int64_t>(records_out() - out_at_last_lap_) / (kMostLaps - 1);
}

void StepProbe::set_tapped(bool tapped, bool feeds_tap) {
  tapped_ = tapped;
  feeds_tap_ = feeds_tap;
  watch();
}

void StepProbe::offer(const Record& record) {
  if (tapped_ && !probes_->taps.offer(step_, record)) set_tapped(false, feeds_tap_);
}

void StepProbe::report(const DropCounter& drops, bool is_sink) {
  for (Stride* stride : {&sent, &records, &peeks}) stride->pace();
  const std::uint64_t all_in = records_in();
  const std::uint64_t all_out = records_out();
  StepCounts more{.in = all_in - reported_in_, .out = all_out - reported_out_, .cpu = cpu_};
  std::uint64_t dropped = 0;
  drops.for_each([&](const DropCount& count) {
    const std::uint64_t further = count.records - std::exchange(reported_drops_[count.reason], count.records);
    if (further > 0) more.dropped[std::string(count.reason)] = further;
    dropped += further;
  });
  if (probes_ == nullptr || more.in + more.out + dropped == 0) return;
  if (is_sink) more.out = more.in - std::min(more.in, dropped);
  probes_->add(step_, more, notes_);
  reported_in_ = all_in;
  reported_out_ = all_out;
  cpu_ = {};
  notes_ = {};
}

}  // namespace millrace::topology
