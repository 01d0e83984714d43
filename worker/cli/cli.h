#pragma once

#include "worker/cli/commands/program.h"

namespace millrace::cli {

// Runs the command that `argv` names. Returns the exit status: 0 done, 1 failed while running, 2 bad usage or an
// invalid manifest. Call it before starting any thread, since `worker` blocks signals for the threads that follow.
int main(int argc, const char* const* argv, const Program& program = {});

}  // namespace millrace::cli
