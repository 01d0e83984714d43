#include "worker/cli/commands/maintenance.h"

#include <fmt/format.h>

#include "common/api/reader.h"
#include "common/base/text.h"
#include "worker/admin/maintenance.h"
#include "worker/cli/commands/confirmation.h"
#include "worker/cli/commands/connection.h"
#include "worker/plan/graph.h"

namespace millrace::cli {

void ask_first(const MaintenanceFlags& flags, const runtime::WorkerOptions& options, std::string_view loss) {
  if (flags.yes || !can_confirm()) return;
  confirm(fmt::format("This deletes {} of {} on {}.", loss, options.application_id, options.bootstrap_servers),
          options.application_id);
}

runtime::WorkerOptions options_of(const MaintenanceFlags& flags, const spec::StreamApp& app, const char* command) {
  runtime::WorkerOptions options = connection_options(flags.connection, app);
  options.name = command;
  return options;
}

void check_reset_id(const MaintenanceFlags& flags) {
  constexpr std::size_t kMaxIdLength = 253;
  if (flags.id.size() > kMaxIdLength || spec::valid_utf8_length(flags.id) != flags.id.size()) {
    refuse_flag("--id", flags.id, fmt::format("is not text of at most {} bytes", kMaxIdLength));
  }
}

void reset(const MaintenanceFlags& flags, const Program& program) {
  const LoadedApp loaded = load_runnable_app(flags.manifest, program);
  runtime::ResetOrder order{.id = flags.id, .wait_ms = duration_flag("--wait", flags.wait)};
  order.from_ms = start_flag("--from", flags.from);
  check_reset_id(flags);
  const runtime::WorkerOptions options = options_of(flags, loaded.app, "reset");
  ask_first(flags, options, "all state");
  const auto graph = naming_reasons([&] { return runtime::with_matching_topics(loaded.graph, options); });
  order.table_topics = graph->table_topics();
  const auto outcome = naming_reasons([&] { return runtime::reset_app(graph->layout(), options, order); });
  if (outcome.done_before) return print_line(fmt::format("reset {} was done before; nothing changed", flags.id));

  for (const std::string& topic : outcome.deleted_topics) print_line("deleted topic " + topic);
  for (const auto& [partition, offset] : outcome.offsets) {
    const bool whole = order.from_ms && order.table_topics.contains(partition.topic);
    print_line(fmt::format("topic {} partition {} starts at offset {}{}", partition.topic, partition.index, offset,
                           whole ? ", since a table needs all of it" : ""));
  }
  print_line(options.application_id + " is reset");
}

void clean_up(const MaintenanceFlags& flags) {
  // The record says what to remove, so the topology need not compile, nor be this program's.
  const spec::Parsed parsed = spec::load_manifest(flags.manifest, {.needs_kafka = false, .needs_topology = false});
  if (!parsed.problems.empty()) throw InvalidManifest(parsed.problems);
  const Millis wait_ms = duration_flag("--wait", flags.wait);
  const runtime::WorkerOptions options = options_of(flags, parsed.app, "cleanup");
  ask_first(flags, options, "all state, offsets and snapshots");
  const auto outcome = naming_reasons([&] { return runtime::clean_up_app(options, wait_ms); });
  if (outcome.deleted_topics.empty()) return print_line(options.application_id + " has recorded nothing to remove");

  for (const std::string& task : outcome.snapshot_tasks) print_line("deleted the snapshots of task " + task);
  for (const std::string& topic : outcome.deleted_topics) print_line("deleted topic " + topic);
  print_line("deleted group " + options.application_id);
  for (const std::string& name : outcome.savepoints) {
    print_line(fmt::format("kept savepoint {}, which `millrace snapshot delete` removes", name));
  }
  for (const std::string& url : outcome.other_snapshot_urls) {
    warn(
        fmt::format("snapshots under {}/{}/ are left, since the manifest does not name that place; remove them by hand",
                    url, options.application_id));
  }
}

}  // namespace millrace::cli
