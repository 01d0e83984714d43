#pragma once

#include <string_view>

#include "worker/cli/commands/commands.h"
#include "worker/runtime/config/errors.h"
#include "worker/runtime/config/options.h"

// What the commands that change a stopped app have in common.
namespace millrace::cli {

// Jobs and scripts are not asked. What guards an app from them is that no worker of it may be running.
void ask_first(const MaintenanceFlags& flags, const runtime::WorkerOptions& options, std::string_view loss);

runtime::WorkerOptions options_of(const MaintenanceFlags& flags, const spec::StreamApp& app, const char* command);

void check_reset_id(const MaintenanceFlags& flags);

template <typename Work>
auto naming_reasons(Work work) {
  try {
    return work();
  } catch (const runtime::Interruption& error) {
    throw Failure(error.problem().reason, error.what());
  }
}

}  // namespace millrace::cli
