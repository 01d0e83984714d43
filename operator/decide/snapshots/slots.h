#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/base/clock.h"
#include "operator/decide/snapshots/requests.h"
#include "operator/model/resource.h"

namespace millrace::op {

// Lets a limited number of apps take snapshots at a time. A free slot goes to the namespace that holds the fewest, then
// to the one served longest ago, and there to the app that has waited longest.
class SnapshotSlots {
 public:
  static constexpr Millis kAskLeaseMs = 30'000;      // For the request to appear in a report.
  static constexpr Millis kUploadLeaseMs = 600'000;  // After this the upload goes on, but gives its slot up.
  // A new leader first learns of the uploads that the last one started: it grants nothing until it has tried every
  // app, within these bounds from the first `add`.
  static constexpr Millis kLeastSurveyMs = 5000;
  static constexpr Millis kMostSurveyMs = 60'000;

  explicit SnapshotSlots(int limit) : limit_(limit) {}

  void add(const ObjectName& app, Millis now);
  void remove(const ObjectName& app);

  // Records what an app that was added needs now. Returns whether it holds a slot.
  bool update(const ObjectName& app, SnapshotDemand demand, Millis now);

 private:
  struct Entry {
    bool surveyed = false;
    std::optional<Millis> waiting_since;
    Millis lease_until = 0;
    bool uploading = false;  // Under the present lease.
  };

  void record(Entry& entry, SnapshotDemand demand, Millis now) const;
  [[nodiscard]] bool surveying(Millis now) const;
  bool grant_one(Millis now);

  int limit_;
  std::optional<Millis> started_;
  std::map<ObjectName, Entry> apps_;
  std::int64_t grants_ = 0;
  std::map<std::string, std::int64_t> last_grant_;  // By namespace, counted in `grants_`.
};

}  // namespace millrace::op
