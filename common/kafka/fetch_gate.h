#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "common/base/wakeup.h"
#include "common/kafka/client.h"
#include "common/kafka/source.h"

namespace millrace::kafka {

class Queue;

// Holds a consumer's fetch responses back, still packed, until its reader has room for them.
//
// librdkafka limits each queue by itself, and only once it holds a whole batch. So without this, a burst fills every
// queue of a consumer while its thread is busy with something else. A response waits on librdkafka's thread for that
// broker, which meanwhile does nothing else: once it fetches, the reader must not wait for the consumer to ask a
// broker.
//
// It must outlive its consumer, and `detach` must come before that is destroyed. Its calls are for the thread that uses
// the consumer's queues.
class FetchGate {
 public:
  // For Client's `prepare`.
  void intercept(rd_kafka_conf_t* conf);
  // Queues that are made for `consumer` from now on are counted.
  void attach(const Client& consumer);
  // Lets everything through from now on.
  void detach();

  using Reading = FetchUsage;
  Reading read();

  // Responses pass, in the order that they came, while those that no reading has covered are smaller than this on the
  // wire. One that has to wait signals the queues' wakeup.
  void allow(std::size_t response_bytes);

 private:
  friend class Queue;
  struct Callbacks;
  struct Unpacking {
    std::size_t bytes = 0;
    Millis since = 0;
  };

  // Null if it has none.
  static FetchGate* of(const Client& consumer);
  void add(Queue& queue, Wakeup& wakeup);
  void remove(Queue& queue);

  // These two are called on a broker's thread.
  void pass(std::int32_t broker, std::size_t bytes);
  void note_request(std::int32_t broker);
  // With mutex_ held.
  void finish(Unpacking& response);

  std::vector<Queue*> queues_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  Wakeup* wakeup_ = nullptr;
  std::map<std::int32_t, Unpacking> unpacking_;  // By broker.
  Reading unpacked_;
  std::size_t passed_ = 0;
  std::size_t allowed_ = 1;
  std::uint64_t next_ticket_ = 0;
  std::uint64_t serving_ = 0;
  bool detached_ = false;
};

}  // namespace millrace::kafka
