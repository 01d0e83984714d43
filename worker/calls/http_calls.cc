#include "worker/calls/http_calls.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <pthread.h>

#include <csignal>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "common/base/log.h"
#include "common/base/secrets.h"
#include "worker/calls/dispatcher.h"
#include "worker/calls/transfers.h"
#include "worker/plan/names.h"

namespace millrace::calls {
namespace {

constexpr Millis kLongestWaitMs = 60'000;

// Not by step: a worker may also run an earlier version, in which a step's name stands for another service.
using CredentialsBySecret = std::map<std::string, Credentials>;

class HttpCalls final : public topology::CallService {
 public:
  HttpCalls(CredentialsBySecret credentials, std::size_t memory_bytes)
      : credentials_(std::move(credentials)), dispatcher_(memory_bytes) {}
  HttpCalls(const HttpCalls&) = delete;
  HttpCalls& operator=(const HttpCalls&) = delete;
  ~HttpCalls() override {
    thread_.request_stop();
    transfers_.wake();
  }

  std::unique_ptr<topology::CallQueue> open(std::shared_ptr<const topology::CallDefinition> call,
                                            std::function<void()> on_ready) override {
    const std::scoped_lock lock(mutex_);
    // Not before, so that it has the log's context and the signal mask of the worker's other threads.
    if (!thread_.joinable()) {
      log::Context context = log::Scope::current();
      context.task.clear();
      thread_ = std::jthread([this, context](const std::stop_token& stop) { run(context, stop); });
    }
    return std::make_unique<Queue>(*this, dispatcher_.open(std::move(call), std::move(on_ready)));
  }

 private:
  class Queue final : public topology::CallQueue {
   public:
    Queue(HttpCalls& calls, Dispatcher::Queue& queue) : calls_(calls), queue_(queue) {}
    Queue(const Queue&) = delete;
    Queue& operator=(const Queue&) = delete;
    ~Queue() override {
      const std::scoped_lock lock(calls_.mutex_);
      calls_.dispatcher_.close(queue_);
      calls_.pass_news_on();
    }

    void push(topology::CallRequest request, std::optional<std::string> key) override {
      const std::scoped_lock lock(calls_.mutex_);
      calls_.dispatcher_.push(queue_, std::move(request), std::move(key), steady_clock_ms());
      calls_.pass_news_on();
    }
    [[nodiscard]] bool ready() const override {
      const std::scoped_lock lock(calls_.mutex_);
      if (calls_.failure_) std::rethrow_exception(calls_.failure_);
      return Dispatcher::ready(queue_);
    }
    AnswerPtr pop() override {
      const std::scoped_lock lock(calls_.mutex_);
      AnswerPtr answer = calls_.dispatcher_.pop(queue_);
      calls_.pass_news_on();
      return answer;
    }
    void give_up_oldest() override {
      const std::scoped_lock lock(calls_.mutex_);
      calls_.dispatcher_.give_up_oldest(queue_, steady_clock_ms());
      calls_.pass_news_on();
    }
    [[nodiscard]] topology::CallRoom room() const override {
      const std::scoped_lock lock(calls_.mutex_);
      return calls_.dispatcher_.room(queue_);
    }
    [[nodiscard]] topology::CallStatistics statistics() const override {
      const std::scoped_lock lock(calls_.mutex_);
      return Dispatcher::statistics(queue_, steady_clock_ms());
    }

   private:
    HttpCalls& calls_;
    Dispatcher::Queue& queue_;
  };

  // With the mutex held.
  void pass_news_on() {
    if (dispatcher_.take_news() && !std::exchange(woken_, true)) transfers_.wake();
  }

  void run(const log::Context& context, const std::stop_token& stop) {
    const log::Scope scope(context);
    pthread_setname_np(pthread_self(), "calls");
    // A program that embeds the library need not ignore it, and TLS may write to a connection that the service closed.
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    try {
      for (std::vector<Outcome> outcomes; !stop.stop_requested();) outcomes = turn(std::move(outcomes));
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
    }
  }

  std::vector<Outcome> turn(std::vector<Outcome> outcomes) {
    std::unique_lock lock(mutex_);
    const Millis now = steady_clock_ms();
    for (Outcome& outcome : outcomes) dispatcher_.finish(std::move(outcome), now);
    std::vector<Attempt> attempts = dispatcher_.start(now);
    const Millis wait_ms = dispatcher_.next_start(now).value_or(now + kLongestWaitMs) - now;
    dispatcher_.take_news();
    woken_ = false;
    lock.unlock();
    for (Attempt& attempt : attempts) {
      const Credentials& credentials = credentials_.at(attempt.call->secret_name);
      transfers_.start(std::move(attempt), credentials);
    }
    return transfers_.wait(wait_ms);
  }

  const CredentialsBySecret credentials_;
  mutable std::mutex mutex_;  // For the next three.
  Dispatcher dispatcher_;
  bool woken_ = false;
  std::exception_ptr failure_;  // What has ended the thread. It ends the worker too.
  Transfers transfers_{[this](RequestId id, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    return dispatcher_.receive(id, bytes);
  }};
  std::jthread thread_;
};

Credentials credentials_for(const topology::CallDefinition& call,
                            const std::map<std::string, identity::SecretData>& secrets) {
  if (call.secret_name.empty()) return {};
  try {
    const auto secret = secrets.find(call.secret_name);
    if (secret == secrets.end()) throw std::invalid_argument("it was not given to the worker");
    Credentials credentials = credentials_in(secret->second);
    hide_secret(credentials.token);
    hide_secret(credentials.password);
    // As a service would quote the header.
    if (!credentials.username.empty())
      hide_secret(absl::Base64Escape(credentials.username + ":" + credentials.password));
    return credentials;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(
        fmt::format("{}: the Secret {} cannot be used: {}", place_of(call.at), call.secret_name, error.what()));
  }
}

}  // namespace

std::shared_ptr<topology::CallService> make_http_calls(const topology::Layout& layout,
                                                       const std::map<std::string, identity::SecretData>& secrets,
                                                       std::size_t memory_limit_bytes) {
  CredentialsBySecret credentials;
  for (const topology::Subtopology& part : layout.subtopologies) {
    for (const auto& call : part.calls) credentials[call->secret_name] = credentials_for(*call, secrets);
  }
  if (credentials.empty()) return nullptr;
  return std::make_shared<HttpCalls>(std::move(credentials), call_memory(memory_limit_bytes));
}

}  // namespace millrace::calls
