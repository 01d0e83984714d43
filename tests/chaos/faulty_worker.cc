// `millrace`, with faults that tests switch on through the environment:
//
//   FAULT_TRAP              A file to watch. Once it holds "ACTION STEP", the first stream thread to pass that step of
//                           a commit renames it to FILE.sprung and acts: `kill` and `pause` signal the process, and
//                           `hang` waits until FILE.sprung is gone.
//   FAULT_SKIP_FENCING      If set, a leader only pretends to fence.
//   FAULT_SKIP_WATERMARKS   If set, records from repartition topics are processed as they arrive.
//   FAULT_SKIP_NEW_EPOCH    If set, a producer goes on after a transaction's request that got no answer.
//   FAULT_SKIP_COMMIT_CHECK If set, a task's state is not checked against its offsets.
//   FAULT_STUCK_TIMEOUT_MS  In place of the worker's own time limits.
//   FAULT_UNUSED_STATE_MS
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>
#include <thread>

#include "worker/cli/cli.h"
#include "worker/runtime/config/options.h"

namespace {

using millrace::runtime::CommitStep;

constexpr std::array kStepNames{"flushed", "changelogs_written", "offsets_sent", "committed", "applied"};

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no other thread runs yet.
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

void spring(const std::string& trap, CommitStep reached) {
  std::string action;
  std::string step;
  std::ifstream(trap) >> action >> step;
  const std::string sprung = trap + ".sprung";
  if (step != kStepNames.at(static_cast<std::size_t>(reached)) || std::rename(trap.c_str(), sprung.c_str()) != 0)
    return;
  // The built-in client sends the offsets on its own thread, which the signal would stop too soon.
  if (reached == CommitStep::kOffsetsSent) std::this_thread::sleep_for(std::chrono::milliseconds(30));
  if (action == "kill") static_cast<void>(std::raise(SIGKILL));
  if (action == "pause") static_cast<void>(std::raise(SIGSTOP));
  while (action == "hang" && access(sprung.c_str(), F_OK) == 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void add_faults(millrace::runtime::WorkerOptions& options) {
  if (const auto trap = variable("FAULT_TRAP")) options.faults.after = [trap](CommitStep step) { spring(*trap, step); };
  options.faults.skip_fencing = variable("FAULT_SKIP_FENCING").has_value();
  options.faults.skip_watermarks = variable("FAULT_SKIP_WATERMARKS").has_value();
  options.faults.skip_new_epoch = variable("FAULT_SKIP_NEW_EPOCH").has_value();
  options.faults.skip_commit_check = variable("FAULT_SKIP_COMMIT_CHECK").has_value();
  if (const auto limit = variable("FAULT_STUCK_TIMEOUT_MS")) options.stuck_timeout_ms = std::stoll(*limit);
  if (const auto limit = variable("FAULT_UNUSED_STATE_MS")) options.unused_state_ms = std::stoll(*limit);
}

}  // namespace

int main(int argc, char** argv) {
  // A limit on the size of files then fails writes, as a full disk does.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  return millrace::cli::main(argc, argv, {.adjust = add_faults});
}
