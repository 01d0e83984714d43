#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "operator/model/snapshots.h"

// Which snapshots the operator asks an app's workers for.
namespace millrace::op {

enum class SnapshotDemand : std::uint8_t {
  kUnknown,  // No worker answered.
  kNone,
  kWaiting,   // There is something to ask for.
  kUnderWay,  // A request of the operator's is neither done nor failing.
};

struct RequestChanges {
  SnapshotDemand demand = SnapshotDemand::kNone;
  std::vector<std::string> ask;  // Only while the app holds a slot.
  std::vector<std::string> withdraw;

  bool operator==(const RequestChanges&) const = default;
};

// What brings the workers' requests in line with `desired`. Calls may be lost, so each is repeated until a report
// shows its effect. Requests that are not the operator's are left alone.
RequestChanges decide_requests(const DesiredSnapshots& desired, const SnapshotReport& report);

// How many more StreamSnapshots the workers would take. One place is held back for the operator's own.
std::size_t room_for_kept(const SnapshotReport& report);

}  // namespace millrace::op
