#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "worker/assignment/protocol.h"

// The control topic's records: JSON objects with a `format` number, under the keys app, plan (the assignment),
// report/INSTANCE, bookmark/TASK (an offset checkpoint), snapshot/TASK, request/NAME, savepoint/NAME, cut/INSTANCE and
// skip/ and failure/TOPIC/PARTITION/OFFSET. A reader passes over fields
// and keys that it does not know.
namespace millrace::assignment {

inline constexpr int kControlFormat = 1;
inline constexpr int kMaxControlRecordBytes = 8 << 20;

struct ControlRecord {
  std::string key;
  std::optional<std::string> value;
};

ControlRecord app_record(const AppRecord& record);
ControlRecord assignment_record(const Assignment& assignment);
ControlRecord report_record(const InstanceId& instance, const Report& report);
ControlRecord report_tombstone(const InstanceId& instance);
ControlRecord checkpoint_record(const TaskId& task, const OffsetCheckpoint& checkpoint);
ControlRecord snapshot_record(const TaskId& task, const SnapshotNote& note);
ControlRecord request_record(const std::string& name, const std::optional<SnapshotRequest>& request);
ControlRecord savepoint_record(const std::string& name, const std::optional<SavepointState>& state);
ControlRecord cut_record(const InstanceId& instance, const std::optional<CutNote>& note);
ControlRecord skip_record(const Skip& skip);
ControlRecord failure_record(const Skip& record);

// Removes every report, offset checkpoint, note, request, skip and failure. The savepoints that have been taken stay.
std::vector<ControlRecord> tombstones(const ControlState& state);

class UnreadableControlRecord : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws UnreadableControlRecord, and leaves `state` as it was, for a damaged record or a newer format.
void apply_record(std::string_view key, NullableBytes value, ControlState& state);

// The reverse of to_string. Empty for text that names no task.
std::optional<TaskId> parse_task_id(std::string_view text);

}  // namespace millrace::assignment
