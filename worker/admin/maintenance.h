#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/kafka/client.h"
#include "worker/plan/graph.h"
#include "worker/runtime/config/options.h"

// Starting an app over, and removing it. Both first mark the app's record, which keeps workers out until one of the two
// has finished, so either may be killed at any point and run again. Both throw Interruption or backup::Error.
namespace millrace::runtime {

struct ResetOrder {
  std::optional<Millis> from_ms;       // By default, from the start of each input.
  std::set<std::string> table_topics;  // Always read from the start: a later one would leave rows out.
  std::string id;                      // If the last finished reset had it, nothing is done.
  Millis wait_ms = 0;                  // For workers to leave the group.
};

struct ResetOutcome {
  bool done_before = false;
  std::set<std::string> deleted_topics;
  kafka::Offsets offsets;
};

// `graph` with the topics that its patterns match now.
std::shared_ptr<const topology::Graph> with_matching_topics(std::shared_ptr<const topology::Graph> graph,
                                                            const WorkerOptions& options);

// Deletes the app's state, forgets its store definitions and sets the offsets of the inputs in `layout`.
ResetOutcome reset_app(const topology::Layout& layout, const WorkerOptions& options, const ResetOrder& order);

struct CleanupOutcome {
  std::set<std::string> deleted_topics;  // Empty if the app has recorded nothing.
  std::vector<std::string> snapshot_tasks;
  std::set<std::string> other_snapshot_urls;  // Recorded too, but not in `options`, and so left alone.
  std::vector<std::string> savepoints;        // They outlive the app.
};

// Removes what the app has recorded as its own: snapshots, the group with its offsets, and topics.
CleanupOutcome clean_up_app(const WorkerOptions& options, Millis wait_ms);

}  // namespace millrace::runtime
