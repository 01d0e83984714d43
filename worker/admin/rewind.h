#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "common/kafka/types.h"
#include "worker/plan/graph.h"
#include "worker/runtime/config/options.h"

// Gives an app the state and the offsets of a savepoint: its own, which is a rewind, or another app's, which makes it a
// clone. The savepoint's topics are written anew, so the changelogs are the truth afterwards, and its version becomes
// the app's recorded one. Workers then let their own version in as after any other change.
namespace millrace::runtime {

struct RewindOrder {
  std::string savepoint;
  std::string clone_of;          // The applicationId that the savepoint was taken of. Empty for a rewind.
  std::string id;                // As in ResetOrder.
  Millis wait_ms = 0;            // For workers to leave the group.
  std::filesystem::path folder;  // Exists, and is this call's alone.
  std::uint64_t disk_bytes = 0;  // How much to download at a time. A larger task is downloaded alone.
  // Called with each stage as it begins, and about once a second while it lasts. Never by two threads at once.
  std::function<void(const std::string&)> on_progress;
  bool only_checks = false;  // Then it refuses what it would refuse, changes nothing, and needs no folder.
};

struct RewindOutcome {
  bool done_before = false;
  Millis taken_at_ms = 0;
  kafka::Offsets offsets;  // Of the users' topics.
};

// `options` must have snapshots. Whatever it refuses, it refuses before it changes anything. It may be killed at any
// point and run again, and no worker runs meanwhile. Throws Interruption or backup::Error.
RewindOutcome rewind_app(const std::shared_ptr<const topology::Graph>& graph, const WorkerOptions& options,
                         const RewindOrder& order);

}  // namespace millrace::runtime
