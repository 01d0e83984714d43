#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "common/base/clock.h"

namespace millrace::topology {

// Repeating timers on one clock. A timer may add and cancel timers, itself too.
class Timers {
 public:
  void add(std::uint64_t id, Millis first, Millis interval, std::function<void(Millis)> fire) {
    queue_.emplace(Due{first, id}, std::make_shared<Timer>(Timer{interval, std::move(fire)}));
  }

  void cancel(std::uint64_t id) {
    std::erase_if(queue_, [id](const auto& entry) { return entry.first.second == id; });
  }

  [[nodiscard]] bool empty() const { return queue_.empty(); }

  // Each fires once, however many of its intervals have passed. Those added meanwhile wait for the next call.
  void fire_due(Millis now, std::uint64_t newest_id) {
    auto next = queue_.begin();
    while (next != queue_.end() && next->first.first <= now) {
      if (next->first.second > newest_id) {
        ++next;
        continue;
      }
      auto entry = queue_.extract(next);
      const std::shared_ptr<Timer> timer = entry.mapped();
      entry.key().first = next_after(now, entry.key().first, timer->interval);
      queue_.insert(std::move(entry));
      timer->fire(now);
      next = queue_.begin();
    }
  }

  static Millis next_after(Millis now, Millis origin, Millis interval) {
    return origin + ((((now - origin) / interval) + 1) * interval);
  }

 private:
  using Due = std::pair<Millis, std::uint64_t>;
  struct Timer {
    Millis interval;
    std::function<void(Millis)> fire;
  };
  std::map<Due, std::shared_ptr<Timer>> queue_;
};

}  // namespace millrace::topology
