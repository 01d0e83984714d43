#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "worker/cli/commands/commands.h"
#include "worker/cli/commands/diff.h"
#include "worker/cli/commands/query.h"
#include "worker/cli/commands/rewind.h"
#include "worker/cli/commands/skip.h"
#include "worker/cli/commands/snapshot.h"
#include "worker/cli/commands/status.h"
#include "worker/cli/commands/tap.h"
#include "worker/cli/commands/test.h"

namespace millrace::cli {

// All that the commands of `millrace` take.
struct MillraceFlags {
  std::string manifest;
  std::string format = "text";
  ParamFlags params;
  DiffFlags diff;
  RunFlags run;
  TestFlags test;
  WorkerFlags worker;
  MaintenanceFlags maintenance;
  RewindFlags rewind;
  std::string address;  // Of a running worker.
  StatusFlags status;
  QueryFlags query;
  TapFlags tap;
  SkipFlags skip;
  TakeFlags take;
  std::string termination_log;
};

// Parsing `app` then fills `flags`, and runs the command. `flags` and `program` must outlive it.
void add_millrace_commands(CLI::App& app, MillraceFlags& flags, const Program& program);

}  // namespace millrace::cli
