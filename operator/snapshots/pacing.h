#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "operator/kube/resource.h"
#include "operator/snapshots/report.h"

// Which snapshots the operator asks an app's workers for, and when. Nothing here reads a clock or does I/O.
namespace millrace::op {

// The names of the operator's requests. Workers store them, so they must never change.
inline constexpr std::string_view kPacedRequest = "operator.recovery-target";
inline constexpr std::string_view kAheadPrefix = "operator.ahead.";
inline constexpr std::string_view kKeptPrefix = "streamsnapshot.";

struct SnapshotWishes {
  std::optional<Millis> recovery_target_ms;
  std::map<std::string, bool> kept;  // The request of each StreamSnapshot, and whether that was ever completed.
  std::string ahead;                 // The request that a change, a scaling or a suspension waits for, if any.

  bool operator==(const SnapshotWishes&) const = default;
};

enum class Demand : std::uint8_t {
  kUnknown,  // No worker answered.
  kNone,
  kWaiting,   // There is something to ask for.
  kUnderWay,  // A request of the operator's is neither done nor failing.
};

struct RequestChanges {
  Demand demand = Demand::kNone;
  std::vector<std::string> ask;  // Only while the app holds a slot.
  std::vector<std::string> withdraw;

  bool operator==(const RequestChanges&) const = default;
};

// What brings the workers' requests in line with the wishes. Calls may be lost, so it repeats itself until they show.
// Requests that are not the operator's are left alone.
RequestChanges plan_requests(const SnapshotWishes& wishes, const SnapshotReport& report);

// How many more StreamSnapshots the workers would take. One place is held back for the operator's own.
std::size_t room_for_kept(const SnapshotReport& report);

// Lets a limited number of apps take snapshots at a time. A free slot goes to the namespace that holds the fewest, then
// to the one served longest ago, and there to the app that has waited longest.
class Slots {
 public:
  static constexpr Millis kAskLeaseMs = 30'000;      // For the request to show.
  static constexpr Millis kUploadLeaseMs = 600'000;  // After which the upload goes on, but no longer counts.
  // A new leader first learns of the uploads that the last one started: it grants nothing until it has tried every
  // app, within these bounds from the first `add`.
  static constexpr Millis kLeastSurveyMs = 5000;
  static constexpr Millis kMostSurveyMs = 60'000;

  explicit Slots(int limit) : limit_(limit) {}

  void add(const ObjectName& app, Millis now);
  void remove(const ObjectName& app);

  // Records what an app that was added needs now. Returns whether it holds a slot.
  bool update(const ObjectName& app, Demand demand, Millis now);

 private:
  struct Entry {
    bool surveyed = false;
    std::optional<Millis> waiting_since;
    Millis lease_until = 0;
    bool uploading = false;  // Under the present lease.
  };

  void record(Entry& entry, Demand demand, Millis now) const;
  [[nodiscard]] bool surveying(Millis now) const;
  bool grant_one(Millis now);

  int limit_;
  std::optional<Millis> started_;
  std::map<ObjectName, Entry> apps_;
  std::int64_t grants_ = 0;
  std::map<std::string, std::int64_t> last_grant_;  // By namespace, counted in `grants_`.
};

}  // namespace millrace::op
