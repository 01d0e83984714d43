#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "common/api/compatibility.h"
#include "common/kafka/cluster.h"
#include "state-backup/savepoint.h"
#include "worker/assignment/app_record.h"
#include "worker/plan/layout.h"

// Whether a version of an app may go on from a savepoint, and what becomes of the savepoint's names and offsets. Those
// that refuse throw Fatal.
namespace millrace::runtime {

// `saved` as if the app of that id had taken it.
backup::Savepoint renamed_for(backup::Savepoint saved, const std::string& application_id);

// The app's record at the savepoint. Throws backup::Error if it cannot be read.
assignment::AppRecord record_in(const backup::Savepoint& saved);

// The users' topics in the savepoint that `layout` reads too, or would if they still existed.
std::set<std::string> continued_inputs(const backup::Savepoint& saved, const topology::Layout& layout);

// What the broker has now of the users' topics that the savepoint or the version reads.
struct InputsNow {
  std::map<std::string, kafka::TopicIdentity> topics;  // Without those that do not exist.
  kafka::Offsets starts;
  kafka::Offsets ends;
  std::map<std::string, Millis> tombstone_retention_ms;  // Of compacted topics that are read as tables.
  Millis now = 0;
};

// Refuses, by name, an input that no longer has just the records that came after the savepoint.
void require_whole_inputs(const backup::Savepoint& saved, const topology::Layout& layout, const InputsNow& inputs);

// The savepoint's other inputs, which `layout` leaves out.
std::set<std::string> dropped_inputs(const backup::Savepoint& saved, const topology::Layout& layout);

// Those of `inputs.topics` that can still be read from the savepoint's offsets.
std::set<std::string> resumable_inputs(const backup::Savepoint& saved, const InputsNow& inputs);

// Refuses a change from the savepoint's version that is refused anyway. Unless workers `can_finish` that version's work
// by running it first, it also refuses one that would lose such work.
void require_fitting_change(const backup::Savepoint& saved, const api::Change& change, bool can_finish);

// Refuses a clone that would write where the savepoint's app did.
void require_own_outputs(const backup::Savepoint& saved, const topology::Layout& layout);

// Refuses a clone if a pattern of either app would take the other's internal topics for input. `saved` has the clone's
// names, and `source` is the other's applicationId.
void require_separate_topics(const backup::Savepoint& saved, const std::string& source, const topology::Layout& layout);

// Where a sorted input's records that were processed ahead of its offset end, once they have been written anew.
struct MovedOvertaking {
  std::int64_t through_last = 0;  // Past the records up to Overtaking::last's offset.
  std::int64_t read_to = 0;       // Past those after it and before Overtaking::read_to; 0 if there are none.
};

// The task's progress with the offsets in `moved`, which is by repartition topic, and the ids of the lanes in `layout`.
std::string moved_progress(const backup::SavedTask& task, const topology::Layout& layout,
                           const std::map<std::string, MovedOvertaking>& moved);

}  // namespace millrace::runtime
