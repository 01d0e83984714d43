#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "common/base/bytes.h"
#include "common/base/clock.h"
#include "common/base/wakeup.h"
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
  // If set, it is raised past the record's offset once the broker has it, perhaps by another thread. Read it only when
  // every record that was sent with it has been flushed, or is in a commit that has ended.
  std::int64_t* end_offset = nullptr;
};

// The writing side of the data path: a producer for one thread, transactional if its settings have a
// `transactional.id`. Calls block for at most its time-out, and those that wait for records also for as long as a quota
// holds them up.
//
// One transaction may be committing while the next one fills. The next one's records wait in the sink's queue, and none
// of them reaches a broker unless that commit has succeeded.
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
  // Whether one is open. One that is committing does not count.
  [[nodiscard]] virtual bool in_transaction() const = 0;

  // Copies the record. Begins a transaction if none is open, and waits while the queue is full. The queue's limit is
  // for both transactions together, and a commit makes progress during that wait.
  virtual void send(const Outgoing& record) = 0;

  // Throws if the broker has refused a record. A sink that is never flushed needs this now and then.
  virtual void poll() = 0;

  // Returns once the broker has every record. Not while a commit is under way.
  virtual void flush() = 0;

  // Adds offsets to the open transaction, and begins one if there is none. It need not wait for the broker. They go
  // with no generation, so that the group's rebalances do not abort the transaction. Not while a commit is under way.
  virtual void send_offsets(const std::string& group, const CommittedOffsets& offsets) = 0;

  // Starts to commit the open transaction, with all that was sent before this call and nothing that is sent after it.
  // The last commit must have ended. It goes on without further calls, and then signals `ended`, which must outlive the
  // sink, whether it has succeeded or failed. A sink may also finish it within this call, and then need not signal.
  //
  // Without a transactional id, a commit has ended once the broker has every earlier record, and later ones do not
  // wait.
  virtual void begin_commit(Wakeup& ended) = 0;

  // Whether that commit is still under way. It does not wait, and is cheap. Once it says no, the transaction has
  // committed, though its markers may yet be on their way. If this or any other call throws before that, the
  // transaction may or may not have committed, and the next one has not.
  [[nodiscard]] virtual bool is_committing() = 0;

  // Waits until `is_committing` would say no.
  virtual void await_commit() = 0;
};

}  // namespace millrace::kafka
