#pragma once

#include <string>
#include <vector>

#include "operator/model/actions.h"
#include "operator/model/observed.h"
#include "operator/model/version.h"

// The snapshot that a rollout, a resize or a suspension waits for.
namespace millrace::op {

// The request's name, or empty. It comes from the stored status, so that a new leader waits for the same request.
std::string awaited_request(const RolloutStatus& stored);

class SnapshotWait {
 public:
  // `serving` is the version that `workers` run. `observed` and `rollout` must outlive this.
  SnapshotWait(const Observed& observed, const Version& serving, const std::vector<Worker>& workers,
               RolloutStatus& rollout);

  // Whether there is nothing to wait for: the snapshot is done, has failed or takes too long, or none can be taken. A
  // snapshot only saves time.
  [[nodiscard]] bool settled() const;

  // Starts or continues the wait in `rollout.snapshot_since`, or ends it.
  void update(bool wanted, Actions& actions);

 private:
  const Observed& observed_;
  RolloutStatus& rollout_;
  bool possible_;
};

}  // namespace millrace::op
