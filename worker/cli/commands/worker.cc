#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <thread>

#include "common/api/reader.h"
#include "common/base/clock.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "worker/cli/commands/connection.h"
#include "worker/cli/commands/earlier_version.h"
#include "worker/cli/commands/maintenance.h"
#include "worker/cli/commands/params.h"
#include "worker/cli/commands/schema_registry.h"
#include "worker/plan/graph.h"
#include "worker/runtime/preflight.h"
#include "worker/server/hosted_worker.h"

namespace millrace::cli {
namespace {

constexpr std::int64_t kLeastMemory = std::int64_t{32} << 20U;

// Before Kubernetes 1.35 a pod cannot read its node's labels, so the operator tells it, a moment after it is scheduled.
// Clients cannot change their rack later, which is why this waits.
std::string zone_from_operator() {
  constexpr Millis kPatienceMs = 5000;
  constexpr std::size_t kMaxZoneBytes = 63;
  const std::string path = environment_variable("MILLRACE_ZONE_FILE");
  if (path.empty()) return "";
  for (const Millis deadline = steady_clock_ms() + kPatienceMs; steady_clock_ms() < deadline;) {
    std::string zone;
    if (std::ifstream(path) >> std::setw(kMaxZoneBytes) >> zone) return zone == "none" ? "" : zone;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  log::warn("starting without a zone, since {} names none; is the operator running?", path);
  return "";
}

runtime::WorkerOptions worker_options(const WorkerFlags& flags, const spec::StreamApp& app) {
  runtime::WorkerOptions options = connection_options(flags.connection, app);
  options.name = flags.name.empty() ? host_name() : flags.name;
  if (const std::optional<std::string> fault = spec::name_fault(options.name, spec::kMaxTopicLength)) {
    refuse_flag("--name", options.name, *fault + "; use ASCII letters, digits, '.', '_' and '-'");
  }
  options.state_dir = flags.state_dir.empty() ? "millrace-state/" + options.name : flags.state_dir;
  options.endpoint = flags.advertise;
  options.node = flags.node;
  options.only_finishes = flags.finish;
  options.zone = flags.zone.empty() ? zone_from_operator() : flags.zone;
  options.threads = flags.threads.value_or(options.threads);
  options.standbys = flags.standbys.value_or(options.standbys);
  if (!flags.drain_timeout.empty()) options.drain_timeout_ms = duration_flag("--drain-timeout", flags.drain_timeout);
  if (!flags.memory_limit.empty()) {
    const std::int64_t bytes = spec::parse_bytes(flags.memory_limit).value_or(0);
    if (bytes < kLeastMemory)
      refuse_flag("--memory-limit", flags.memory_limit, "is not a size of 32Mi or more; write, for example, 512Mi");
    options.memory_limit_bytes = static_cast<std::size_t>(bytes);
  }
  return options;
}

// Threads inherit this, so the signals reach only the one that waits for them.
sigset_t block_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  return signals;
}

std::optional<runtime::WorkerProblem> run_until_stopped(runtime::Worker& worker, const sigset_t& signals) {
  worker.start();
  std::atomic<bool> ended = false;
  std::thread listener([&] {
    int signal = 0;
    if (sigwait(&signals, &signal) != 0 || ended) return;
    log::info("handing tasks over before stopping; a second signal stops at once");
    worker.stop();
    if (sigwait(&signals, &signal) != 0 || ended) return;
    log::warn("stopping at once; what was not committed will be processed again");
    std::_Exit(1);
  });
  std::optional<runtime::WorkerProblem> problem = worker.wait();
  ended = true;
  pthread_kill(listener.native_handle(), SIGINT);
  listener.join();
  return problem;
}

}  // namespace

void worker(const WorkerFlags& flags, const Program& program) {
  LoadedApp loaded = load_runnable_app(flags.manifest, program, flags.params);
  if (flags.finish) loaded.app.idle_advance_ms.reset();  // Inputs that are held are not silent.
  require_secret_params(loaded.app);
  runtime::WorkerOptions options = worker_options(flags, loaded.app);
  options.call_secrets = call_secrets(loaded.graph->layout(), flags.params);
  if (program.adjust) program.adjust(options);
  log::set_process_context({.app = options.application_id, .worker = options.name});
  const std::string token = environment_variable("MILLRACE_TOKEN");

  const sigset_t signals = flags.check ? sigset_t{} : block_stop_signals();
  const std::shared_ptr<serde::Registry> registry = registry_of(loaded.app, flags.registry);
  const auto graph = with_schema_registry(loaded, registry, program);
  options.plan_earlier = [&](const std::string& flows) { return plan_earlier(flows, loaded, program, registry); };
  if (flags.check) {
    naming_reasons([&] { runtime::check_admission(graph, options); });
    return print_line("this version may go on from the state of " + options.application_id);
  }
  std::optional<server::HostedWorker> hosted;
  try {
    hosted.emplace(graph, std::move(options), flags.listen, token);
  } catch (const std::invalid_argument& error) {
    throw UsageError(spec::printable(error.what()));
  }
  const std::string& address = hosted->address();
  log::info("serving on http://{}", address);
  if (token.empty() && !address.starts_with("127.") && !address.starts_with("localhost:") &&
      !address.starts_with("[::1]:")) {
    log::warn("whoever reaches {} can query the stores and drain this worker; set MILLRACE_TOKEN", address);
  }
  if (const auto problem = run_until_stopped(hosted->worker(), signals)) {
    throw Failure(problem->reason, problem->message);
  }
}

}  // namespace millrace::cli
