#pragma once

#include "worker/plan/logical_plan.h"

// The passes, in the order in which Graph runs them. Each is a pure function, has a file of its name, and needs those
// above it to have run.
namespace millrace::topology {

// Gives stores the names that their state is kept under, and marks those that began by being filled. Throws BuildError.
[[nodiscard]] LogicalPlan follow_lineage(LogicalPlan plan);

// Marks the Debezium sources whose `change` a step reads. Throws BuildError for an expression that cannot have one.
[[nodiscard]] LogicalPlan carry_changes(LogicalPlan plan);

// Notes whether a step reads `topic`, `partition` or `offset`. Throws BuildError for one whose records may have none.
[[nodiscard]] LogicalPlan check_origins(LogicalPlan plan);

// Throws BuildError for a pattern that matches a topic that the app writes, or reads by name.
[[nodiscard]] LogicalPlan check_patterns(LogicalPlan plan);

// Decides which sources are read through a repartition topic. Throws what `place_repartitions` does.
[[nodiscard]] LogicalPlan repartition_sources(LogicalPlan plan);

// Puts a repartition topic before each keyed input whose key may have changed, and where the user asked for one. Nodes
// get new numbers, and each node's children are sorted by rank. Throws BuildError for a topic's name or key format.
[[nodiscard]] LogicalPlan place_repartitions(LogicalPlan plan);

// Gives keys that meet one form: canonical, unless a store already holds them as they were spelt. Throws BuildError
// where it would take both.
[[nodiscard]] LogicalPlan settle_key_formats(LogicalPlan plan);

// Lists what tasks must check of the keys that other producers have placed.
[[nodiscard]] LogicalPlan check_keys(LogicalPlan plan);

// Lets tombstones through the joins of a stream that lead to a table.
[[nodiscard]] LogicalPlan keep_deletes(LogicalPlan plan);

// Lets null keys through the repartitions that lead to a left or outer join.
[[nodiscard]] LogicalPlan keep_null_keys(LogicalPlan plan);

// Has a source parse its values at once if a store or a repartition topic may keep them, so that damage shows while
// the record is there to blame.
[[nodiscard]] LogicalPlan validate_at_sources(LogicalPlan plan);

// Lists the topics whose keys meet in a step, and which must therefore have equal partition counts.
[[nodiscard]] LogicalPlan copartition(LogicalPlan plan);

// Marks the joins of two tables that have a source in common.
[[nodiscard]] LogicalPlan find_diamonds(LogicalPlan plan);

// Decides which nodes may merge their updates to a key until the next commit.
[[nodiscard]] LogicalPlan merge_updates(LogicalPlan plan);

// Makes a sub-topology of each set of nodes that have edges, stores or input topics in common. Throws BuildError, also
// for a store that does not exist, and for a user's topic that is one of the app's own.
[[nodiscard]] LogicalPlan cut_subtopologies(LogicalPlan plan);

// How far ahead of the watermark a sub-topology of windows takes records, so that updates do not wait for it. It covers
// a failover upstream.
inline constexpr Millis kLeadMs = 30'000;

// Decides which inputs are sorted by event time and which share a lane, so that nothing waits for itself; and which
// clocks the nodes follow. Where only a detour would give the right order, it asks for one.
[[nodiscard]] LogicalPlan order_by_time(LogicalPlan plan);

// Lists the sources by whose records a table's rows expire, a join stops waiting for its table's versions, or a
// `sort` or a time-out sends what is due.
[[nodiscard]] LogicalPlan follow_sources(LogicalPlan plan);

// Where a repartition's records are only counted by key, lets its sink send one record for many.
[[nodiscard]] LogicalPlan combine_counts(LogicalPlan plan);

// Sends a call's results through a repartition topic where a step that depends on time takes them, so that this step's
// other inputs and its clock wait for them. The four passes above must then run again. Throws BuildError.
[[nodiscard]] LogicalPlan detour_after_calls(LogicalPlan plan);

// Adds the detours that `order_by_time` asked for. The four passes above must then run again. Throws BuildError.
[[nodiscard]] LogicalPlan add_detours(LogicalPlan plan);

}  // namespace millrace::topology
