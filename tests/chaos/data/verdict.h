#pragma once

#include <deque>
#include <optional>
#include <string>

#include "tests/chaos/data/markers.h"

// What docs/guarantees.md promises of a run. Each function returns how that is broken, or nothing.
namespace millrace::chaos {

struct Evidence {
  World& world;
  const std::deque<Host>& hosts;
  const Expected& expected;
  const std::optional<PartialCommit>& partial_commit;
};

// For an app that runs: it has committed all its input, and its output and every copy of its state are as expected.
std::optional<std::string> judge_results(const Evidence& run);

// For one that has stopped: it had that reason to, and what it had committed is right.
std::optional<std::string> judge_stop(const Evidence& run, const runtime::WorkerProblem& problem);

}  // namespace millrace::chaos
