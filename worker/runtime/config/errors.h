#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "common/kafka/client.h"
#include "worker/runtime/config/options.h"

namespace millrace::runtime {

// Ends a worker instance, for a reason that users will see.
class Interruption : public std::runtime_error {
 public:
  Interruption(std::string reason, const std::string& message)
      : std::runtime_error(message), reason_(std::move(reason)) {}
  [[nodiscard]] WorkerProblem problem() const { return {reason_, what()}; }

 private:
  std::string reason_;
};

// Going on would give wrong results, so the worker stops.
class Fatal : public Interruption {
  using Interruption::Interruption;
};

// The same, if it persists: a partition's former leader may have given an outdated answer.
class FatalIfLasting : public Fatal {
  using Fatal::Fatal;
};

// The worker waits a moment and rejoins.
class TryAgain : public Interruption {
  using Interruption::Interruption;
};

// Whether a partition has lost records that had been read, as after an unclean election.
bool is_truncation(const kafka::Error& error);

// Whether the broker refuses some records until a topic's settings change.
bool is_refusal(const kafka::Error& error);

// In users' terms, with a remedy where there is one.
WorkerProblem to_problem(const kafka::Error& error, const WorkerOptions& options);

}  // namespace millrace::runtime
