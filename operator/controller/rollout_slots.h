#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "operator/model/actions.h"
#include "operator/model/resource.h"

namespace millrace::op {

// Lets a limited number of apps replace their workers at a time. A free slot goes to the namespace that holds the
// fewest, then to the one served longest ago, and there to the app that has waited longest. Threads may share one
// instance.
class RolloutSlots {
 public:
  // A new leader grants nothing for this long, while it learns of the changes that the last one started.
  static constexpr Millis kSurveyMs = 3000;

  // `wake` asks for an app to be reconciled after a delay. It must not call back.
  RolloutSlots(int limit, std::function<void(const ObjectName& app, Millis delay_ms)> wake)
      : limit_(limit), wake_(std::move(wake)) {}

  // To be called after each reconcile, and with kNone for an app that is gone. `now` is on the steady clock.
  void update(const ObjectName& app, RolloutDemand demand, Millis now);

  [[nodiscard]] bool holds(const ObjectName& app) const;

 private:
  struct Entry {
    Millis since = 0;
    bool holds = false;
  };

  bool grant_one();

  int limit_;
  std::function<void(const ObjectName&, Millis)> wake_;
  mutable std::mutex mutex_;  // Guards all that follows.
  std::optional<Millis> started_;
  std::map<ObjectName, Entry> apps_;  // Those that hold a slot or wait for one.
  std::int64_t grants_ = 0;
  std::map<std::string, std::int64_t> last_grant_;  // By namespace, counted in `grants_`.
};

}  // namespace millrace::op
