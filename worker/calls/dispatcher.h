#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "worker/calls/answer_cache.h"
#include "worker/calls/pacing.h"
#include "worker/engine/call_service.h"

namespace millrace::calls {

using RequestId = std::uint64_t;

// A request to make now.
struct Attempt {
  RequestId id = 0;
  std::shared_ptr<const topology::CallDefinition> call;
  std::shared_ptr<const topology::CallRequest> request;
};

// What came of one.
struct Outcome {
  RequestId id = 0;
  topology::CallAnswer answer;
  std::string error;  // Why there is no answer. It has nothing of the request.
  std::optional<Millis> retry_after;
};

// For a worker: each of its waiting records, its unused answers and its cache may take this many bytes.
std::size_t call_memory(std::size_t memory_limit_bytes);

// Decides which of a worker's requests are made when: their order, concurrency, retries, caching and memory. It does no
// I/O and reads no clock. One thread at a time may use it. Its methods for queues are those of topology::CallQueue.
class Dispatcher {
  struct Step;
  struct Request;

 public:
  struct Queue;

  explicit Dispatcher(std::size_t memory_bytes);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  // The result is valid until `close`.
  Queue& open(std::shared_ptr<const topology::CallDefinition> call, std::function<void()> on_ready);
  void close(Queue& queue);
  void push(Queue& queue, topology::CallRequest request, std::optional<std::string> key, Millis now);
  [[nodiscard]] static bool ready(const Queue& queue);
  AnswerPtr pop(Queue& queue);
  void give_up_oldest(Queue& queue, Millis now);
  [[nodiscard]] topology::CallRoom room(const Queue& queue) const;
  [[nodiscard]] static topology::CallStatistics statistics(const Queue& queue, Millis now);

  // Each must be followed by `finish`.
  std::vector<Attempt> start(Millis now);
  // When time alone may next give `start` something.
  [[nodiscard]] std::optional<Millis> next_start(Millis now) const;
  // Counts more of an answer, or says that there is no memory for it yet.
  bool receive(RequestId id, std::size_t bytes);
  void finish(Outcome outcome, Millis now);

  // Whether, since the last call, a queue has done something that may let `start` or `receive` go on.
  bool take_news() { return std::exchange(news_, false); }

 private:
  // What one record has asked.
  struct Question {
    Queue* queue = nullptr;
    RequestId id = 0;
    std::optional<std::string> key;
    std::shared_ptr<const topology::CallRequest> text;
    Question* next_of_key = nullptr;
    Request* request = nullptr;  // Once it is its key's turn, and until there is an answer.
    AnswerPtr answer;
  };

  void ask(Question* question, Millis now);
  Question* settle(Question& question, const AnswerPtr& answer);
  void withdraw(Question& question);
  Attempt begin(Request& request, Millis now);
  void retry(Request& request, const Outcome& outcome, Millis now);
  void succeed(Request& request, topology::CallAnswer answer, Millis now);
  void forget(Request& request);

  std::size_t memory_bytes_;
  AnswerCache cache_;
  std::map<std::string, std::unique_ptr<Step>, std::less<>> steps_;
  std::unordered_map<RequestId, std::unique_ptr<Request>> requests_;
  std::size_t queues_ = 0;
  RequestId last_id_ = 0;
  std::size_t answer_bytes_ = 0;  // Of those that arrive, and those that wait for their turn.
  // The one question whose answer may exceed the memory, until it has been taken. It is the oldest of its queue, so the
  // answers behind it cannot keep it from coming.
  const Question* overdrawn_ = nullptr;
  bool short_of_memory_ = false;
  bool news_ = false;
};

}  // namespace millrace::calls
