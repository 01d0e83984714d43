#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "worker/assignment/app_record.h"
#include "worker/assignment/protocol.h"
#include "worker/runtime/restore/restore_rules.h"
#include "worker/state/schema/store_definition.h"

// A seed is a store without a changelog as a savepoint had it. It fits only until its task has read a record. The
// task may have other inputs than it had then, and so another name.
namespace millrace::runtime {

// Empty if none of `stores` has one.
std::optional<Seed> find_seed(const assignment::AppRecord& record, const assignment::TaskId& task,
                              std::span<const state::StoreDefinition> stores);

// Whether those of the task's inputs that the savepoint had are where it left them.
bool stands_at_seed(const Seed& seed, const StartingPoint& start);

// An input that has been added or dropped since the savepoint, and of which the task may have read a record.
// `dropped` has the group's offsets, by topic, for the savepoint's inputs that the app no longer reads.
std::optional<std::string> other_input_read(const Seed& seed, const StartingPoint& start,
                                            const std::map<std::string, std::int64_t>& dropped);

}  // namespace millrace::runtime
