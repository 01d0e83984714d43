#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "worker/engine/progress.h"

// What a worker knows of the whole app's place in event time. It comes from polls of the broker, one after another.
namespace millrace::ordering {

using processors::kNoTime;

struct Poll {
  std::uint64_t number = 0;  // From 1. Whatever was known before a poll began is older than all that it finds.
  Millis began_at = 0;       // On the wall clock.
};

inline constexpr std::int64_t kUnknownOffset = -1;

// What holds for a reader of one of the topic's partitions, once it has read to that partition's end in `ends`.
struct TopicView {
  std::vector<std::int64_t> ends;
  // It has all that the app's inputs held when this poll began, or that follows from it.
  Poll complete;
  // Of a sorted topic: it has every record up to this order time, inclusive.
  Millis watermark = kNoTime;
  std::string held_by;  // The writing task that is furthest behind, unless none has anything to read.
};

struct View {
  Poll poll;
  std::map<std::string, TopicView> topics;
  // By sub-topology: the greatest of each time over its tasks. The pointer changes only when they do.
  std::map<std::string, std::shared_ptr<const topology::EventTimeProgress>> furthest;
};

}  // namespace millrace::ordering
