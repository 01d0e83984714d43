#pragma once

#include <condition_variable>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <utility>

#include "common/base/clock.h"
#include "operator/model/resource.h"

namespace millrace::op {

// The wait after that many failures in a row: 100 ms, doubling up to 30 s.
Millis backoff_ms(int failures);

// Returns false when `stop` cut it short.
bool sleep_for(Millis duration_ms, const std::stop_token& stop);

// Decides which name is worked on next. A name stands in it at most once and is never out twice at a time, so its
// size is bounded by the number of objects, and a busy or failing object cannot crowd out the others.
class Schedule {
 public:
  static constexpr Millis kRestMs = 50;  // Before a name that was added while it was out is handed out again.

  static constexpr int kNoLimit = std::numeric_limits<int>::max();

  // With `per_namespace` names of a namespace out, its others wait, so that one tenant cannot take up every thread.
  explicit Schedule(int per_namespace = kNoLimit) : per_namespace_(per_namespace) {}

  // Of two times for one name, the earlier holds.
  void add(const ObjectName& name, Millis due);

  // The name that has been due the longest. It is out until `finish`.
  std::optional<ObjectName> take(Millis now);

  // A name that failed comes due again by itself, later each time.
  void finish(const ObjectName& name, bool succeeded, Millis now);

  [[nodiscard]] std::optional<Millis> next_due() const;

 private:
  struct Entry {
    std::optional<Millis> due;
    bool out = false;
    int failures = 0;
  };

  using Waiting = std::set<std::pair<Millis, ObjectName>>;

  [[nodiscard]] Waiting::const_iterator next() const;

  int per_namespace_;
  std::map<ObjectName, Entry> entries_;
  Waiting waiting_;                 // Those that are due at some time, and not out.
  std::map<std::string, int> out_;  // By namespace.
};

// A Schedule on the steady clock, for threads to share.
class WorkQueue {
 public:
  explicit WorkQueue(int per_namespace) : schedule_(per_namespace) {}

  void add(const ObjectName& name, Millis delay_ms = 0);

  // Waits until a name is due. Empty once `stop` is requested.
  std::optional<ObjectName> take(const std::stop_token& stop);

  void finish(const ObjectName& name, bool succeeded);

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Schedule schedule_;
};

}  // namespace millrace::op
