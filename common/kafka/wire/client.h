#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/metadata.h"
#include "common/kafka/wire/request.h"

namespace millrace::kafka::wire {

// The connections of one source or sink to a cluster, and the thread that serves them. Only whole requests and
// responses pass through it, so records never meet a lock. It opens connections as they are needed, logs in, logs in
// again, backs off after failures, and keeps the metadata of its topics. It never repeats a caller's request.
//
// Tasks, handlers and events run on that thread, one at a time and never from within the call that set them up. They
// must not block.
class Client {
 public:
  struct Events {
    // After each answer about the metadata, also one that changed nothing.
    std::function<void()> on_metadata;
    // With kAuthentication, at each attempt once connections have been refused over credentials or certificates for
    // seconds. Also with whatever a task or handler has thrown. The owner should fail with it.
    std::function<void(const Error& error)> on_failure;
  };

  // `config` goes by librdkafka's names. Connects to nothing yet. Throws std::invalid_argument for a bad setting.
  Client(const Config& config, const char* thread_name, Events events);
  // Drops the requests and tasks that are left, and calls nothing more. So declare it after all that they use.
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  // For any thread.

  // Tasks run in the order that they were posted.
  void post(std::function<void()> task);

  // As Error's constructor. But if `code` is a lack of an answer and the last connection was refused, that cause takes
  // the place of `detail`, so that `diagnose` finds it.
  [[nodiscard]] Error error(ErrorCode code, std::string_view doing, std::string_view detail = {}) const;

  // The cluster's feature `transaction.version`, as the best informed broker told it when a connection opened. 0 before
  // the first has, and on a cluster without that feature.
  [[nodiscard]] int transaction_version() const;

  // The newest version of `api` that all brokers so far connected to know. Negative before the first, or with none.
  [[nodiscard]] Version common_version(const Api& api) const;

  // For any thread but the client's. Tracks the topic, and waits for an answer about it that is newer than the call. A
  // topic that is missing or denied is an answer too. Throws Error.
  TopicMetadata look_up(const std::string& topic, Millis timeout_ms);

  // The rest are for the client's thread.

  void after(Millis delay_ms, std::function<void()> task);

  // Calls `handler` once. A route's requests are sent in order without waiting for responses, and are answered in
  // order. When a connection fails or does not open, so do all its requests, in order, and the metadata is refreshed.
  // Later ones wait out the back-off, so a handler may send again at once. A connection to a broker that has fallen
  // silent and has left the cluster fails within seconds.
  void send(Route route, Request request, Handler handler);

  // Call with a response's throttle time. The broker reads nothing from that connection for so long.
  void note_throttle(Route route, Millis throttle_ms);

  // Asks any broker, once. After an answer without an error, `send` can reach the node.
  void find_coordinator(CoordinatorKind kind, const std::string& key, Millis timeout_ms,
                        std::function<void(const Coordinator& found)> handler);

  [[nodiscard]] const Metadata& metadata() const;

  // From now on `metadata` covers the topic. It is refreshed if the topic is new.
  void track(const std::string& topic);

  // Soon, and until some broker answers. Calls are merged and paced, so make one at every sign of stale metadata.
  void refresh_metadata();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::kafka::wire
