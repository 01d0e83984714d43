#include "worker/cli/commands/rewind.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>

#include "common/api/reader.h"
#include "common/base/host.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "worker/admin/rewind.h"
#include "worker/cli/commands/connection.h"
#include "worker/cli/commands/maintenance.h"
#include "worker/runtime/restore/state_folder.h"
#include "worker/server/loading_server.h"

namespace millrace::cli {
namespace {

// Emptied when it is made, in case a run was killed, and removed with this.
class Scratch {
 public:
  explicit Scratch(const std::filesystem::path& path) : folder_(runtime::lock_state_folder(path, nullptr)) {}
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_->path(), ignored);
    if (folder_->path().parent_path() == RewindFlags().state_dir)
      std::filesystem::remove(RewindFlags().state_dir, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] std::filesystem::path path() const { return folder_->scratch(); }

 private:
  std::unique_ptr<runtime::StateFolder> folder_;
};

void check_name(std::string_view flag, const std::string& name) {
  constexpr std::size_t kLongest = 253;
  if (const std::optional<std::string> fault = spec::name_fault(name, kLongest)) refuse_flag(flag, name, *fault);
}

runtime::RewindOrder order_of(const MaintenanceFlags& flags, const RewindFlags& from, const LoadedApp& loaded) {
  check_name("--from-snapshot", from.savepoint);
  const std::int64_t disk_bytes = spec::parse_bytes(from.disk_limit).value_or(0);
  if (disk_bytes <= 0) refuse_flag("--disk-limit", from.disk_limit, "is not a size; write, for example, 10Gi");
  if (!loaded.app.snapshots) {
    throw UsageError(spec::printable(flags.manifest) +
                     " has no spec.snapshots; add it, with the url that the savepoint was taken under");
  }
  return {.savepoint = from.savepoint,
          .clone_of = from.source,
          .id = flags.id,
          .wait_ms = duration_flag("--wait", flags.wait),
          .disk_bytes = static_cast<std::uint64_t>(disk_bytes)};
}

// Says whether there was anything to do.
bool load(const LoadedApp& loaded, const runtime::WorkerOptions& options, runtime::RewindOrder order,
          const RewindFlags& from) {
  std::optional<server::LoadingServer> server;
  if (!from.listen.empty()) server.emplace(from.listen, environment_variable("MILLRACE_TOKEN"));
  order.on_progress = [&](const std::string& progress) {
    if (server) server->show(progress);
    print_line(progress);
    flush_output();
  };
  const runtime::RewindOutcome outcome = naming_reasons([&] {
    // No applicationId has that character, so no worker has this folder.
    const Scratch scratch(std::filesystem::path(from.state_dir) / (options.application_id + "@loading"));
    order.folder = scratch.path();
    return runtime::rewind_app(loaded.graph, options, order);
  });
  if (outcome.done_before) return false;
  for (const auto& [partition, offset] : outcome.offsets) {
    print_line(fmt::format("topic {} partition {} starts at offset {}", partition.topic, partition.index, offset));
  }
  const std::chrono::sys_seconds taken{std::chrono::seconds(outcome.taken_at_ms / 1000)};
  print_line(fmt::format("{} is at savepoint {}, of {:%FT%TZ}", options.application_id, order.savepoint, taken));
  return true;
}

void check(const LoadedApp& loaded, const runtime::WorkerOptions& options, runtime::RewindOrder order) {
  order.on_progress = [](const std::string& progress) { print_line(progress); };
  order.only_checks = true;
  naming_reasons([&] { return runtime::rewind_app(loaded.graph, options, order); });
  print_line(fmt::format("{} can go on from savepoint {}; nothing changed", options.application_id, order.savepoint));
}

}  // namespace

void rewind(const MaintenanceFlags& flags, const RewindFlags& from, const Program& program) {
  const LoadedApp loaded = load_runnable_app(flags.manifest, program);
  check_reset_id(flags);
  const runtime::RewindOrder order = order_of(flags, from, loaded);
  const runtime::WorkerOptions options = options_of(flags, loaded.app, "reset");
  if (from.check) return check(loaded, options, order);
  ask_first(flags, options, "all state since the savepoint");
  if (!load(loaded, options, order, from))
    print_line(fmt::format("reset {} was done before; nothing changed", flags.id));
}

void clone(const MaintenanceFlags& flags, const RewindFlags& from, const Program& program) {
  const LoadedApp loaded = load_runnable_app(flags.manifest, program);
  check_name("--from-app", from.source);
  if (from.source == loaded.app.application_id) {
    refuse_flag("--from-app", from.source,
                "is the clone's own applicationId; give the clone another, or go back with `millrace reset`");
  }
  const runtime::RewindOrder order = order_of(flags, from, loaded);
  const runtime::WorkerOptions options = options_of(flags, loaded.app, "clone");
  if (from.check) return check(loaded, options, order);
  if (!load(loaded, options, order, from)) print_line(options.application_id + " was cloned before; nothing changed");
}

}  // namespace millrace::cli
