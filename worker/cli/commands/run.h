#pragma once

#include <functional>
#include <string_view>

#include "worker/cli/commands/commands.h"

namespace millrace::cli {

// Where `run_records` sends what `millrace run` prints.
struct RunOutput {
  std::function<void(std::string_view line)> record;  // With its line break.
  std::function<void(std::string_view text)> warning;
  std::function<void()> flush;  // Before it waits for input, and before the warnings.
};

// Throws as the commands do.
void run_records(const RunFlags& flags, const Program& program, const RunOutput& output);

}  // namespace millrace::cli
