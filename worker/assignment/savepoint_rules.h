#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "worker/assignment/protocol.h"

// How workers agree on one cut through a running app. The leader begins an attempt, for the tasks' present owners. Each
// of those goes through the CutStages, and enters the next only when all have noted the last in the control topic.
//
// A worker commits and stops before it notes kHeld, and goes on only once it has read that note of every worker. So if
// all have stored their parts, there was a moment at which all stood still, and the cut is what a crash of the whole
// app would have left then. A worker that tires of waiting stores nothing, and the leader begins another attempt.
namespace millrace::assignment {

// The name of the request that has an attempt under way.
std::optional<std::string> savepoint_under_way(const ControlState& control);

struct CutVerdict {
  bool reached = false;  // Every worker has noted the stage, or a later one.
  std::string failure;   // Why that will never be so, or would make no cut.
};

// Of the attempt `begun`, at the request `name`.
CutVerdict judge_cut(const ControlState& control, const std::string& name, const SavepointState& begun, CutStage stage);

// Once kHeld has been reached: where each partition ended at the cut. That is what the last worker to stop has found.
std::map<std::string, std::vector<std::int64_t>> ends_at_cut(const ControlState& control, const SavepointState& begun);

// What the leader should do next.
struct SavepointMove {
  enum class Kind : std::uint8_t {
    kBegin,     // Write `state`, unless the object store has the savepoint.
    kComplete,  // Join the parts, and write `state`.
    kFail,      // Write `state`.
    kErase,     // Remove the files of `state`'s request, and then `state`.
  };
  Kind kind = Kind::kBegin;
  std::string name;
  SavepointState state;
};
// `nonce` tells an attempt from one that another leader begins at the same time.
std::optional<SavepointMove> next_savepoint_move(const ControlState& control, Millis now, std::uint32_t nonce);

SavepointState after_failure(const SavepointState& state, const std::string& why, Millis now);

// The attempts at one request have names that start with this, and later ones sort later.
std::string attempt_prefix(Millis asked_at_ms);

// In words, for a request that is not done.
std::string savepoint_progress(const ControlState& control, const std::string& name);

// Null until the leader has taken the request up.
const SavepointState* state_of_request(const ControlState& control, const std::string& name);

}  // namespace millrace::assignment
