#include "worker/engine/progress.h"

#include <fmt/format.h>

#include <stdexcept>

#include "worker/engine/number_text.h"
#include "worker/serde/format.h"

// Numbers are in base 36. A task that has nothing to do with watermarks writes version 1: "millrace 1 <stream time>",
// then " <id> <observed> <waiting>" for each step. Version 2 is "millrace 2 <stream time> <flags>", then any of
//
//   s <id> <observed> <waiting> <latest>    l <id> <time>    p <id> <time>    o <id> <read to> <time> <offset>
namespace millrace::topology {
namespace {

constexpr std::string_view kMark = "millrace";
constexpr std::int64_t kPlainVersion = 1;
constexpr std::int64_t kVersion = 2;
constexpr std::int64_t kBusy = 1;
constexpr std::int64_t kHolding = 2;

constexpr std::int64_t digit(char letter) { return 10 + letter - 'a'; }
constexpr std::int64_t kStep = digit('s');
constexpr std::int64_t kLane = digit('l');
constexpr std::int64_t kPromise = digit('p');
constexpr std::int64_t kOvertaking = digit('o');

[[noreturn]] void throw_damaged(std::string_view text) {
  throw std::runtime_error(fmt::format("the metadata committed with the offsets is damaged: {:?}", text));
}

}  // namespace

std::string encode_progress(const EventTimeProgress& progress) {
  const bool plain = progress.lanes.empty() && progress.overtaking.empty() && !progress.busy;
  std::string text(kMark);
  const auto append = [&text](std::initializer_list<std::int64_t> numbers) { append_numbers(text, numbers); };
  append({plain ? kPlainVersion : kVersion, progress.stream_time});
  if (!plain) append({(progress.busy ? kBusy : 0) | (progress.holding ? kHolding : 0)});
  for (const auto& [id, times] : progress.steps) {
    if (plain && (times.observed != processors::kNoTime || times.waiting != processors::kNoTime)) {
      append({id, times.observed, times.waiting});
    } else if (!plain && times != processors::SavedTimes{}) {
      append({kStep, id, times.observed, times.waiting, times.latest});
    }
  }
  if (plain) return text;
  for (const auto& [id, time] : progress.lanes) append({kLane, id, time});
  for (const auto& [id, time] : progress.promises) append({kPromise, id, time});
  for (const auto& [id, input] : progress.overtaking)
    append({kOvertaking, id, input.read_to, input.last.time, input.last.offset});
  return text;
}

EventTimeProgress decode_progress(std::string_view text) {
  EventTimeProgress progress;
  if (!text.starts_with(kMark)) return progress;
  std::string_view rest = text.substr(kMark.size());
  const auto take = [&] {
    if (const auto number = take_number(rest)) return *number;
    throw_damaged(text);
  };
  const std::int64_t version = take();
  if (version != kPlainVersion && version != kVersion) {
    throw serde::NewerFormat(
        fmt::format("the offsets were committed in format {} by a newer Millrace; run that one", version));
  }
  progress.stream_time = take();
  const std::int64_t flags = version == kVersion ? take() : 0;
  progress.busy = (flags & kBusy) != 0;
  progress.holding = (flags & kHolding) != 0;
  while (!rest.empty()) {
    const std::int64_t kind = version == kVersion ? take() : kStep;
    const auto id = static_cast<std::uint32_t>(take());
    if (kind == kStep) {
      processors::SavedTimes& times = progress.steps[id] = {take(), take()};
      times.latest = version == kVersion ? take() : times.observed;
    } else if (kind == kLane || kind == kPromise) {
      (kind == kLane ? progress.lanes : progress.promises)[id] = take();
    } else if (kind == kOvertaking) {
      progress.overtaking[id] = {take(), {take(), take()}};
    } else {
      throw_damaged(text);
    }
  }
  return progress;
}

}  // namespace millrace::topology
