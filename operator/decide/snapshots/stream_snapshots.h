#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "operator/model/snapshots.h"

// What StreamSnapshots ask of an app's workers, and the status that they get.
namespace millrace::op {

// `snapshots` are all that name one app.
DesiredSnapshots desired_snapshots(const std::vector<StreamSnapshot>& snapshots,
                                   std::optional<Millis> recovery_target_ms);

// The operator's savepoints in `report` whose StreamSnapshots are not among `snapshots`, which are all of the
// namespace: a StreamApp may have taken over another's applicationId.
std::set<std::string> abandoned_savepoints(const SnapshotReport& report, const std::vector<StreamSnapshot>& snapshots);

struct SnapshotFacts {
  std::string obstacle;  // Why the app cannot take a snapshot now, if that is known without asking it.
  std::optional<SnapshotReport> report;
  Millis now = 0;
  std::string application_id;
};

// Those whose status is out of date, with the new one. Only a few are returned, since each write causes another
// reconcile, which goes on with the rest.
std::vector<StreamSnapshot> updated_snapshots(const std::vector<StreamSnapshot>& snapshots, const SnapshotFacts& facts);

}  // namespace millrace::op
