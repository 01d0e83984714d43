#include "worker/runtime/config/options.h"

#include <filesystem>
#include <fstream>

#include "common/base/host.h"

namespace millrace::runtime {
namespace {

constexpr std::size_t kDefaultMemoryLimit = std::size_t{512} << 20U;

std::optional<std::size_t> cgroup_memory_limit() {
  constexpr std::size_t kUnlimited = std::size_t{1} << 50U;
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    std::size_t limit = 0;
    if (std::ifstream(path) >> limit && limit < kUnlimited) return limit;
  }
  return std::nullopt;
}

}  // namespace

WorkerOptions options_for(const spec::StreamApp& app) {
  return {.application_id = app.application_id,
          .bootstrap_servers = app.kafka.bootstrap_servers,
          .producer_config = app.kafka.producer_config,
          .consumer_config = app.kafka.consumer_config,
          .data_client = app.kafka.data_client,
          .replication_factor = app.kafka.replication_factor,
          .topic_config = app.kafka.topic_config,
          .exactly_once = app.guarantee == spec::Guarantee::kExactlyOnce,
          .commit_interval_ms = app.commit_interval_ms,
          .session_timeout_ms = app.session_timeout_ms,
          .threads = app.threads,
          .standbys = app.standby.min_replicas,
          .max_standbys = app.standby.max_replicas,
          .snapshots = app.snapshots,
          .awaits_clone = app.clone_from.has_value()};
}

WorkerOptions with_defaults(WorkerOptions options) {
  if (options.name.empty()) options.name = host_name();
  if (options.state_dir.empty()) options.state_dir = std::filesystem::temp_directory_path() / "millrace";
  if (options.memory_limit_bytes == 0) options.memory_limit_bytes = cgroup_memory_limit().value_or(kDefaultMemoryLimit);
  return options;
}

}  // namespace millrace::runtime
