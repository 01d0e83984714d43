#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "common/kafka/types.h"

namespace millrace::kafka {

// Means something only to the sink that gave it, and is valid as long as that.
using TopicHandle = void*;

struct Outgoing {
  TopicHandle topic = nullptr;
  int partition = 0;
  NullableBytes key;
  NullableBytes value;
  Millis timestamp = -1;  // Negative for now.
  std::span<const HeaderView> headers;
  // If set, it is raised past the record's offset once the broker has it. Read it only after a flush or commit.
  std::int64_t* end_offset = nullptr;
};

// The writing side of the data path: a producer for one thread, transactional if its settings have a
// `transactional.id`. Calls block for at most its time-out, and a flush also for as long as a quota holds it up.
//
// After a call has thrown Error the sink is fit only to be destroyed: recovering would initialise its transactional id
// again, and so could undo a fence. Once a transaction's request has had no answer, it throws kRequestUnanswered rather
// than begin another. As it is destroyed it tries briefly to abort an open transaction, so that readers need not wait
// for its time-out.
class Sink {
 public:
  virtual ~Sink() = default;

  // Learns the topic's leaders now, so that the first write need not wait.
  virtual void look_up(const std::string& topic, Millis timeout_ms) = 0;
  [[nodiscard]] virtual TopicHandle topic(const std::string& name) = 0;

  // `notify` is called from within this sink's calls, when a quota has delayed it.
  virtual void on_throttle(std::function<void()> notify) = 0;

  // For tests that show the harm of a late request.
  virtual void ignore_unanswered_requests() = 0;

  // Fences every earlier producer with this transactional id, and completes its transaction.
  virtual void init_transactions() = 0;
  [[nodiscard]] virtual bool in_transaction() const = 0;

  // Copies the record. Begins a transaction if none is open, and waits while the queue is full.
  virtual void send(const Outgoing& record) = 0;

  // Throws if the broker has refused a record. A sink that is never flushed needs this now and then.
  virtual void poll() = 0;

  // Returns once the broker has every record.
  virtual void flush() = 0;

  // With no generation, so that the group's rebalances do not abort the transaction.
  virtual void send_offsets(const std::string& group, const CommittedOffsets& offsets) = 0;

  // Flushes first. If this throws, the transaction may or may not have committed. When it returns, the markers may yet
  // be on their way.
  virtual void commit() = 0;
};

}  // namespace millrace::kafka
