// The data simulator. It prints its figures as JSON, and the trace of the first violation on standard error.
#include <fmt/format.h>

#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tests/chaos/data/run.h"

namespace millrace::chaos {
namespace {

const std::map<std::string, bool Switches::*> kFlags{
    {"--no-fencing", &Switches::no_fencing},         {"--no-watermarks", &Switches::no_watermarks},
    {"--no-new-epoch", &Switches::no_new_epoch},     {"--no-commit-check", &Switches::no_commit_check},
    {"--no-commit-wait", &Switches::no_commit_wait}, {"--trace", &Switches::trace}};

int usage() {
  std::string flags;
  for (const auto& [flag, member] : kFlags) flags += " [" + flag + "]";
  fmt::print(stderr, "usage: millrace-simulate-data FIRST_SEED RUNS{}\n", flags);
  return 2;
}

int run_all(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3) return usage();
  const std::uint64_t first_seed = std::stoull(arguments[1]);
  const std::uint64_t runs = std::stoull(arguments[2]);
  Switches switches;
  std::string flags;
  for (const std::string& flag : std::span(arguments).subspan(3)) {
    if (!kFlags.contains(flag)) return usage();
    switches.*kFlags.at(flag) = true;
    if (flag != "--trace") flags += " " + flag;
  }

  FaultCounts struck{};
  std::uint64_t violations = 0;
  std::string first_violation;
  for (std::uint64_t seed = first_seed; seed < first_seed + runs; ++seed) {
    const Outcome outcome = simulate(seed, switches);
    for (std::size_t fault = 0; fault < struck.size(); ++fault) struck.at(fault) += outcome.struck.at(fault);
    if (!outcome.violation) continue;
    const std::string report = fmt::format("seed {0}: {1}. Replay it with: {2} {0} 1{3} --trace", seed,
                                           *outcome.violation, arguments[0], flags);
    if (++violations == 1) {
      first_violation = report;
      Switches tracing = switches;
      if (!std::exchange(tracing.trace, true)) simulate(seed, tracing);
    }
    fmt::print(stderr, "{}\n", report);
  }

  nlohmann::ordered_json figures{{"runs", runs}, {"violations", violations}, {"first_violation", first_violation}};
  for (std::size_t fault = 0; fault < struck.size(); ++fault)
    figures["faults"][kFaultNames.at(fault)] = struck.at(fault);
  fmt::print("{}\n", figures.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace));
  return violations == 0 ? 0 : 1;
}

}  // namespace
}  // namespace millrace::chaos

int main(int count, char** arguments) {
  // The workers' own log has the machine's time in it. Set MILLRACE_LOG=info to see it among the trace.
  setenv("MILLRACE_LOG", "error", 0);
  return millrace::chaos::run_all({arguments, arguments + count});
}
