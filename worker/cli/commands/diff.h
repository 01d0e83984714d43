#pragma once

#include <string>

#include "worker/cli/commands/commands.h"

// `diff`: what a change would do to an app's stores and workers. Both functions throw if it would be refused.
namespace millrace::cli {

struct DiffFlags {
  std::string before;  // A manifest; or a worker's /v1/status, which also serves for a program's own topology.
  std::string after;
};
void diff(const DiffFlags& flags, const Program& program);

// Neither may need an image. `reprocesses` says that `after` asks for a reset that has not been done.
void print_diff(const LoadedApp& before, const LoadedApp& after, bool reprocesses);

}  // namespace millrace::cli
