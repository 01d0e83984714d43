#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <unordered_map>

#include "common/kafka/sink.h"
#include "worker/runtime/config/context.h"
#include "worker/runtime/config/errors.h"

namespace millrace::runtime {

// A routed topic takes batches of another size than the producers were made for.
class ProducersDoNotFit : public TryAgain {
 public:
  ProducersDoNotFit(const std::string& topic, int max_batch_bytes);
  [[nodiscard]] int max_batch_bytes() const { return max_batch_bytes_; }

 private:
  int max_batch_bytes_;
};

// What one stream thread knows of the topics that `topicFrom` has named. It asks the broker on that thread.
class RoutedTopics {
 public:
  static constexpr std::size_t kMaxTopics = 1000;
  static constexpr Millis kRefreshMs = 30'000;

  struct Topic {
    kafka::TopicHandle handle = nullptr;
    kafka::TopicIdentity identity;
    TopicSettings settings;
    Millis asked_at = 0;
  };

  RoutedTopics(const Context& context, kafka::Sink& producer) : context_(context), producer_(producer) {}

  // A topic may have been created since the last turn, so a refusal is remembered no longer than that.
  void begin_turn(Millis now);

  // Throws topology::Unproducible for a topic that is missing or denied, ProducersDoNotFit, TryAgain and kafka::Error.
  const Topic& find(const std::string& name);

  // A producer never forgets a topic. So once it is full, commit, and call `require_room`, which then throws TryAgain.
  [[nodiscard]] bool is_full() const { return topics_.size() > kMaxTopics; }
  void require_room() const;

 private:
  [[noreturn]] void refuse(const std::string& name, std::string why);
  kafka::TopicIdentity describe(const std::string& name);

  const Context& context_;
  kafka::Sink& producer_;
  std::unordered_map<std::string, Topic> topics_;
  std::map<std::string, std::string> refusals_;
  Millis now_ = 0;
};

}  // namespace millrace::runtime
