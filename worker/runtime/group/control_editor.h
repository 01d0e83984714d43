#pragma once

#include <string>
#include <vector>

#include "common/kafka/admin.h"
#include "common/kafka/producer.h"
#include "worker/assignment/control_record.h"
#include "worker/runtime/config/options.h"

// Reading and changing the app's record from outside the group. All of these throw kafka::Error, and Fatal for a record
// that cannot be read.
namespace millrace::runtime {

// An empty one where there is no control topic.
assignment::AppRecord read_app_record(kafka::Admin& admin, const WorkerOptions& options);

// Likewise.
assignment::ControlState read_control_state(kafka::Admin& admin, const WorkerOptions& options);

// The right to change the app's record. Making one fences the one before, so nobody commits a change that was decided
// on an outdated record.
class ControlEditor {
 public:
  // Creates the control topic if it is missing, and reads it.
  ControlEditor(kafka::Admin& admin, const WorkerOptions& options);

  // As it was last read.
  [[nodiscard]] const assignment::ControlState& state() const { return state_; }

  // Reads all that has been written, waiting for open transactions to end.
  void read();

  // Writes `record`, the other records and the group's offsets in one transaction. Returns it with its new revision.
  assignment::AppRecord commit(assignment::AppRecord record, const std::vector<assignment::ControlRecord>& others = {},
                               const kafka::CommittedOffsets& offsets = {});

 private:
  kafka::Admin& admin_;
  const WorkerOptions& options_;
  kafka::Producer producer_;
  assignment::ControlState state_;
};

}  // namespace millrace::runtime
