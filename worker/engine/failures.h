#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "worker/engine/task_engine.h"
#include "worker/plan/definitions.h"

namespace millrace::topology {

struct LogicalPlan;

// The record of a user's topic that `record` stems from, where that is known. It borrows from both.
std::optional<Position> origin_of(const Record& record, const LogicalPlan& plan);

// Names the flow, step, topic, partition and offset.
std::string describe_failure(const Failure& failure);

// Whether to skip the record or make a dead letter of it. Throws RecordFailure where the app must stop. Its message
// has the command that passes over `to_skip`.
ErrorAction decide(const ErrorPolicy& policy, const Failure& failure, const std::optional<Position>& to_skip);

// For a dead letter of a record whose original bytes are gone: text and bytes as they are, anything else as JSON.
std::optional<std::string> plain_bytes(const Value& value);

// Writes the failure's key and value, with its facts after `headers`. A letter that its topic refuses goes with
// only the start of the key, and says so.
void send_dead_letter(Output& output, std::size_t index, const Failure& failure, std::span<const HeaderView> headers,
                      Millis timestamp);

}  // namespace millrace::topology
