#include "worker/calls/dispatcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <list>
#include <set>
#include <string_view>

#include "common/base/log.h"
#include "worker/plan/names.h"

namespace millrace::calls {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20U;
// Records wait ahead of the requests in flight, so that those go on during a commit, and past a slow answer.
constexpr std::size_t kRecordsPerRequest = 4;
constexpr std::size_t kLeastRecords = 64;
// A failure that one quick retry mends is no outage.
constexpr Millis kOutageAfterMs = 1000;
constexpr Millis kLogEveryMs = 60'000;

topology::AnswerKind kind_of(const topology::CallDefinition& call, const topology::CallAnswer& answer) {
  return topology::kind_of_answer(call.method, answer.status);
}

std::string failure_of(const topology::CallDefinition& call, const Outcome& outcome) {
  if (!outcome.error.empty()) return fmt::format("{} gives no answer ({})", call.server(), outcome.error);
  const int status = outcome.answer.status;
  return fmt::format("{} answers with status {}{}", call.server(), status,
                     status == 401 || status == 403 ? ", so check the step's secretName and headers" : "");
}

}  // namespace

std::size_t call_memory(std::size_t memory_limit_bytes) {
  return std::clamp(memory_limit_bytes / 48, 2 * kMiB, 256 * kMiB);
}

struct Dispatcher::Queue {
  Step* step = nullptr;
  std::function<void()> on_ready;
  std::deque<Question> questions;
  std::unordered_map<std::string, Question*> last_of_key;  // Among the unanswered.
  topology::CallStatistics statistics;
};

// With a cache, it may be made for several questions. It has the id of the first.
struct Dispatcher::Request {
  RequestId id = 0;
  Step* step = nullptr;
  std::shared_ptr<const topology::CallRequest> text;
  std::string cache_key;
  std::vector<Question*> questions;
  std::optional<Millis> started_at;  // While it is in flight.
  std::size_t received_bytes = 0;
  int failures = 0;
  Millis failing_since = 0;
  Millis retry_at = 0;
  std::string failure;
};

// One `call` step, in all the worker's tasks.
struct Dispatcher::Step {
  std::shared_ptr<const topology::CallDefinition> call;
  Pacing pacing{call->concurrency};
  std::list<Queue> queues;
  std::size_t busy_queues = 0;
  std::set<RequestId> due;  // The oldest question's first.
  std::set<std::pair<Millis, RequestId>> retries;
  std::unordered_map<std::string_view, Request*> by_cache_key;
  int in_flight = 0;
  int failing = 0;              // Requests that have failed, and have no answer yet.
  std::size_t usual_bytes = 0;  // Of an answer.
  std::string failure;          // The last.
  std::optional<Millis> warned_at;
  bool owes_good_news = false;
};

Dispatcher::Dispatcher(std::size_t memory_bytes) : memory_bytes_(memory_bytes), cache_(memory_bytes) {}
Dispatcher::~Dispatcher() = default;

Dispatcher::Queue& Dispatcher::open(std::shared_ptr<const topology::CallDefinition> call,
                                    std::function<void()> on_ready) {
  std::unique_ptr<Step>& step = steps_[call->name];
  if (!step) step = std::make_unique<Step>(Step{.call = call});
  // The worker has gone over to another version of the topology.
  if (step->queues.empty() && step->call != call) {
    step->pacing = Pacing(call->concurrency);
    step->call = std::move(call);
  }
  ++queues_;
  return step->queues.emplace_back(Queue{.step = step.get(), .on_ready = std::move(on_ready)});
}

void Dispatcher::close(Queue& queue) {
  for (Question& question : queue.questions) {
    if (&question == overdrawn_) overdrawn_ = nullptr;
    if (question.answer) answer_bytes_ -= question.answer->body.size();
    withdraw(question);
  }
  Step& step = *queue.step;
  if (!queue.questions.empty()) --step.busy_queues;
  step.queues.remove_if([&queue](const Queue& each) { return &each == &queue; });
  --queues_;
  news_ = true;
}

void Dispatcher::push(Queue& queue, topology::CallRequest request, std::optional<std::string> key, Millis now) {
  if (queue.questions.empty()) ++queue.step->busy_queues;
  Question& question = queue.questions.emplace_back(
      Question{&queue, ++last_id_, std::move(key), std::make_shared<const topology::CallRequest>(std::move(request))});
  Question* const before = question.key ? std::exchange(queue.last_of_key[*question.key], &question) : nullptr;
  if (before != nullptr) {
    before->next_of_key = &question;
  } else {
    ask(&question, now);
  }
}

// Goes on with the key's later questions for as long as the cache answers them.
void Dispatcher::ask(Question* question, Millis now) {
  while (question != nullptr) {
    Step& step = *question->queue->step;
    std::string key;
    if (step.call->cache_ms > 0) {
      key = cache_key(*step.call, *question->text);
      if (const AnswerPtr cached = cache_.find(key, now)) {
        ++question->queue->statistics.cache_hits;
        question = settle(*question, cached);
        continue;
      }
      if (const auto same = step.by_cache_key.find(key); same != step.by_cache_key.end()) {
        ++question->queue->statistics.cache_hits;
        question->request = same->second;
        question->request->questions.push_back(question);
        return;
      }
    }
    std::unique_ptr<Request>& request = requests_[question->id];
    request = std::make_unique<Request>(Request{question->id, &step, question->text, std::move(key), {question}});
    question->request = request.get();
    if (step.call->cache_ms > 0) step.by_cache_key.emplace(request->cache_key, request.get());
    step.due.insert(request->id);
    news_ = news_ || step.in_flight < step.call->concurrency;
    return;
  }
}

// Returns the next question of its key.
Dispatcher::Question* Dispatcher::settle(Question& question, const AnswerPtr& answer) {
  Queue& queue = *question.queue;
  question.answer = answer;
  question.request = nullptr;
  question.text.reset();
  answer_bytes_ += answer->body.size();
  if (question.key && question.next_of_key == nullptr) queue.last_of_key.erase(*question.key);
  if (&question == &queue.questions.front() && queue.on_ready) queue.on_ready();
  return question.next_of_key;
}

bool Dispatcher::ready(const Queue& queue) { return !queue.questions.empty() && queue.questions.front().answer; }

AnswerPtr Dispatcher::pop(Queue& queue) {
  if (!ready(queue)) return nullptr;
  if (&queue.questions.front() == overdrawn_) overdrawn_ = nullptr;
  AnswerPtr answer = std::move(queue.questions.front().answer);
  queue.questions.pop_front();
  if (queue.questions.empty()) --queue.step->busy_queues;
  answer_bytes_ -= answer->body.size();
  news_ = std::exchange(short_of_memory_, false) || news_;
  return answer;
}

void Dispatcher::give_up_oldest(Queue& queue, Millis now) {
  if (Question& oldest = queue.questions.front(); !oldest.answer) {
    withdraw(oldest);
    ask(settle(oldest, std::make_shared<const topology::CallAnswer>()), now);
  }
  pop(queue);
}

// A request that is in flight is left to end by itself.
void Dispatcher::withdraw(Question& question) {
  Request* const request = std::exchange(question.request, nullptr);
  if (request == nullptr) return;
  std::erase(request->questions, &question);
  if (request->questions.empty() && !request->started_at) forget(*request);
}

topology::CallRoom Dispatcher::room(const Queue& queue) const {
  const Step& step = *queue.step;
  const std::size_t records = kRecordsPerRequest * static_cast<std::size_t>(step.call->concurrency);
  return {std::max(kLeastRecords, records / std::max<std::size_t>(step.busy_queues, 1)), memory_bytes_ / queues_};
}

topology::CallStatistics Dispatcher::statistics(const Queue& queue, Millis now) {
  topology::CallStatistics statistics = queue.statistics;
  const Request* oldest = queue.questions.empty() ? nullptr : queue.questions.front().request;
  if (oldest == nullptr) return statistics;
  const Step& step = *queue.step;
  if (now - step.pacing.holds_back_since(now).value_or(now) >= kOutageAfterMs) {
    statistics.outage = step.failure;
  } else if (oldest->failures > 0 && now - oldest->failing_since >= kOutageAfterMs) {
    statistics.outage = oldest->failure;
  }
  return statistics;
}

std::vector<Attempt> Dispatcher::start(Millis now) {
  std::vector<Attempt> attempts;
  for (const auto& [name, step] : steps_) {
    for (; !step->retries.empty() && step->retries.begin()->first <= now; step->retries.erase(step->retries.begin())) {
      step->due.insert(step->retries.begin()->second);
    }
    const auto may_start = [&] { return !step->due.empty() && step->in_flight < step->pacing.limit(now); };
    const auto has_memory = [&] {
      return answer_bytes_ + (step->usual_bytes * static_cast<std::size_t>(step->in_flight + 1)) <= memory_bytes_;
    };
    while (may_start() && has_memory()) attempts.push_back(begin(*requests_.at(*step->due.begin()), now));
    if (!may_start()) continue;
    // Only the answers that the tasks wait for can free the memory.
    short_of_memory_ = true;
    for (const Queue& queue : step->queues) {
      Request* const first = queue.questions.empty() ? nullptr : queue.questions.front().request;
      if (first != nullptr && may_start() && step->due.contains(first->id)) attempts.push_back(begin(*first, now));
    }
  }
  return attempts;
}

Attempt Dispatcher::begin(Request& request, Millis now) {
  request.step->due.erase(request.id);
  ++request.step->in_flight;
  request.started_at = now;
  return {request.id, request.step->call, request.text};
}

std::optional<Millis> Dispatcher::next_start(Millis now) const {
  std::optional<Millis> next;
  const auto offer = [&](Millis time) {
    if (time > now) next = std::min(next.value_or(time), time);
  };
  for (const auto& [name, step] : steps_) {
    if (!step->retries.empty()) offer(std::max(step->retries.begin()->first, now + 1));
    if (!step->due.empty()) offer(step->pacing.paused_until());
  }
  return next;
}

bool Dispatcher::receive(RequestId id, std::size_t bytes) {
  Request& request = *requests_.at(id);
  if (answer_bytes_ + bytes > memory_bytes_) {
    const auto first = std::ranges::find_if(request.questions, [this](const Question* question) {
      return overdrawn_ != nullptr ? question == overdrawn_ : question == &question->queue->questions.front();
    });
    if (first == request.questions.end()) {
      short_of_memory_ = true;
      return false;
    }
    overdrawn_ = *first;
  }
  request.received_bytes += bytes;
  answer_bytes_ += bytes;
  return true;
}

void Dispatcher::finish(Outcome outcome, Millis now) {
  Request& request = *requests_.at(outcome.id);
  Step& step = *request.step;
  --step.in_flight;
  answer_bytes_ -= std::exchange(request.received_bytes, 0);
  const Millis took = now - std::exchange(request.started_at, std::nullopt).value();
  if (request.questions.empty()) return forget(request);

  topology::CallStatistics& statistics = request.questions.front()->queue->statistics;
  ++statistics.requests;
  statistics.request_ms += took;
  const bool answered = outcome.error.empty() && kind_of(*step.call, outcome.answer) != topology::AnswerKind::kOutage;
  if (answered) return succeed(request, std::move(outcome.answer), now);
  ++statistics.failures;
  retry(request, outcome, now);
}

void Dispatcher::retry(Request& request, const Outcome& outcome, Millis now) {
  Step& step = *request.step;
  if (std::ranges::count(request.questions, overdrawn_) > 0) overdrawn_ = nullptr;
  if (request.failures == 0) {
    request.failing_since = now;
    ++step.failing;
  }
  step.failure = request.failure = failure_of(*step.call, outcome);
  step.pacing.failed(request.failures == 0, outcome.retry_after, now);
  request.failures = std::min(request.failures + 1, 100);
  // While the service is down, the next probe is another request, in case it is this one that the service fails on.
  request.retry_at =
      (step.pacing.is_down() ? step.pacing.paused_until() : now) + retry_pause(request.failures, request.id);
  step.retries.emplace(request.retry_at, request.id);
  if (step.warned_at && now - *step.warned_at < kLogEveryMs) return;
  step.warned_at = now;
  step.owes_good_news = true;
  log::warn("{}: {}; its records wait, and it is asked again", place_of(step.call->at), step.failure);
}

void Dispatcher::succeed(Request& request, topology::CallAnswer answer, Millis now) {
  Step& step = *request.step;
  if (step.pacing.is_down()) {
    for (const auto& [time, id] : std::exchange(step.retries, {})) step.due.insert(id);
  }
  step.pacing.answered();
  step.usual_bytes = std::max(answer.body.size(), step.usual_bytes - (step.usual_bytes / 16));
  const bool lasts = step.call->cache_ms > 0 && kind_of(*step.call, answer) != topology::AnswerKind::kRefusal;
  answer.body.shrink_to_fit();
  const auto shared = std::make_shared<const topology::CallAnswer>(std::move(answer));
  if (lasts) cache_.put(request.cache_key, shared, now + step.call->cache_ms);
  const std::vector<Question*> questions = std::move(request.questions);
  forget(request);
  for (Question* question : questions) ask(settle(*question, shared), now);
  if (step.failing == 0 && std::exchange(step.owes_good_news, false)) {
    log::info("{}: {} answers again", place_of(step.call->at), step.call->server());
  }
}

void Dispatcher::forget(Request& request) {
  Step& step = *request.step;
  const RequestId id = request.id;
  if (request.failures > 0) --step.failing;
  step.due.erase(id);
  step.retries.erase({request.retry_at, id});
  step.by_cache_key.erase(request.cache_key);
  requests_.erase(id);
}

}  // namespace millrace::calls
