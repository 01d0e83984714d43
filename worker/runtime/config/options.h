#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/api/stream_app.h"
#include "common/api/topic_policy.h"
#include "common/base/clock.h"
#include "worker/runtime/config/status.h"

namespace millrace::topology {
class CallService;
class Graph;
}  // namespace millrace::topology

namespace millrace::runtime {

enum class CommitStep : std::uint8_t { kFlushed, kChangelogsWritten, kOffsetsSent, kCommitted, kApplied };

// For test programs that inject faults. No flag or manifest field reaches these.
struct FaultHooks {
  std::function<void(CommitStep)> after;  // Called on the stream thread, in commits that have something to commit.
  bool skip_fencing = false;
  bool skip_watermarks = false;    // Records from repartition topics are processed as they arrive.
  bool skip_new_epoch = false;     // A producer goes on after a transaction's request that got no answer.
  bool skip_commit_check = false;  // A task starts from the group's offsets, even if its state is from another commit.
  bool skip_commit_wait = false;   // The stores take a transaction's writes as soon as its commit has begun.
};

struct WorkerOptions {
  std::string application_id;
  std::string bootstrap_servers;
  std::map<std::string, std::string> producer_config;  // librdkafka settings, over the worker's own defaults.
  std::map<std::string, std::string> consumer_config;
  std::map<std::string, std::string> security_config;  // For every client. It holds secrets.
  spec::DataClient data_client = spec::DataClient::kAuto;
  api::Policies policies;
  std::optional<int> replication_factor;
  std::map<std::string, std::string> topic_config;  // For internal topics. It cannot override what the guarantees need.
  bool exactly_once = true;
  Millis commit_interval_ms = 100;
  Millis session_timeout_ms = 6000;
  int threads = 1;
  int standbys = 0;
  int max_standbys = 0;  // A starting worker keeps a standby count that was raised at run time, up to this.
  std::optional<spec::Snapshots> snapshots;
  bool awaits_clone = false;                                               // The app must not start empty.
  std::map<std::string, std::map<std::string, std::string>> call_secrets;  // By name: those that `call` steps name.
  std::shared_ptr<topology::CallService> calls;  // By default the worker makes one that speaks HTTP, if it needs one.

  std::string state_dir;  // The app's state goes in a folder of its own below this.
  std::string name;       // By default the host's.
  std::string endpoint;   // host:port at which other workers reach this one's routes.
  std::string node;
  std::string zone;
  std::size_t memory_limit_bytes = 0;  // By default the cgroup's limit, or else 512 MiB.

  Millis drain_timeout_ms = 25'000;  // How long `stop` waits for successors to warm up.
  Millis stuck_timeout_ms = 60'000;  // A stream thread that is stuck this long takes its worker out of the group.
  Millis unused_state_ms = 600'000;  // Local state that no assignment has needed for this long is removed.

  // Plans an earlier version of the app from its AppRecord::topology, so that the worker can finish what that has left
  // in repartition topics. Throws std::invalid_argument with the reason why it cannot. It may be empty.
  std::function<std::shared_ptr<const topology::Graph>(const std::string& topology_json)> plan_earlier;
  bool only_finishes = false;  // It reads no input, and stops once its own repartition topics are empty.

  std::function<void(WorkerState)> on_state;  // Called on the worker's own thread, at each change.
  FaultHooks faults;
};

// The options that a manifest sets.
WorkerOptions options_for(const spec::StreamApp& app);

// Fills in the options that default to something about this machine.
WorkerOptions with_defaults(WorkerOptions options);

}  // namespace millrace::runtime
