#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "worker/plan/call.h"

// The boundary between `call` steps and whatever answers them: HTTP in a worker, canned answers in `millrace run`.
namespace millrace::topology {

// The totals are since the queue was opened.
struct CallStatistics {
  std::uint64_t waiting_records = 0;
  std::uint64_t requests = 0;  // Retries count.
  std::uint64_t failures = 0;
  std::uint64_t cache_hits = 0;
  Millis request_ms = 0;
  std::string outage;  // Why the oldest request has been waiting for the service to recover; or empty.
};

// How much a step may have waiting before its task takes no more input.
struct CallRoom {
  std::size_t records = 0;
  std::size_t bytes = 0;
};

// The requests of one step in one task, whose answers are taken in the order of asking. It belongs to the task's
// thread, and never blocks. Destroying it gives up what is unanswered.
class CallQueue {
 public:
  virtual ~CallQueue() = default;

  // The request is made once the earlier ones with that `key` have been answered, and again until the answer is no
  // AnswerKind::kOutage.
  virtual void push(CallRequest request, std::optional<std::string> key) = 0;
  // Whether the oldest request has its answer.
  [[nodiscard]] virtual bool ready() const = 0;
  // Takes that answer. Null unless `ready`.
  virtual std::shared_ptr<const CallAnswer> pop() = 0;
  // Takes the oldest request out, with or without its answer. There must be one.
  virtual void give_up_oldest() = 0;

  [[nodiscard]] virtual CallRoom room() const = 0;
  [[nodiscard]] virtual CallStatistics statistics() const = 0;
};

// Threads may share it. It must outlive its queues.
class CallService {
 public:
  virtual ~CallService() = default;
  // Any thread may call `on_ready`, when the queue has become `ready`. It must not use the queue, and may be empty.
  [[nodiscard]] virtual std::unique_ptr<CallQueue> open(std::shared_ptr<const CallDefinition> call,
                                                        std::function<void()> on_ready) = 0;
};

}  // namespace millrace::topology
