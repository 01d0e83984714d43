#pragma once

#include <poll.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/clock.h"
#include "common/kafka/wire/dial.h"
#include "common/kafka/wire/request.h"

namespace millrace::kafka::wire {

inline constexpr Millis kNever = std::numeric_limits<Millis>::max();

// The requests for one route, and the session that carries them. It is for a Client's thread, and keeps the promises of
// Client::send. Handlers may add requests.
class Connection {
 public:
  // What a client lends to all its connections.
  struct Links {
    const Dialer& dialer;
    const PollWakeup& wakeup;
    std::function<void(const ApiVersions& versions)> on_open;
    std::function<void(const std::string& cause)> on_failure;
    std::function<void(const Handler& handler, Reply& reply)> deliver;  // Never throws.
    std::vector<std::unique_ptr<Dial>> abandoned;                       // To be destroyed once they are done.
  };

  Connection(Links& links, Address address) : links_(links), address_(std::move(address)) {}

  [[nodiscard]] const Address& address() const { return address_; }
  // Fails what is under way, if the broker has another address now.
  void move_to(const Address& address, Millis now);

  void add(Request request, Handler handler, Millis now);
  void note_throttle(Millis until) { throttled_until_ = std::max(throttled_until_, until); }

  // Opens, writes and times out. Returns when to call it again at the latest.
  Millis advance(Millis now);

  // Empty without a session. Call `receive` when it is ready.
  [[nodiscard]] std::optional<pollfd> to_poll() const;
  void receive(Millis now);

  [[nodiscard]] bool is_idle() const { return waiting_.empty() && in_flight_.empty(); }
  // Since when the broker has owed a sign of life. kNever if it owes none.
  [[nodiscard]] Millis silent_since() const;

  // Closes the session, and fails every request.
  void fail(ErrorCode error, const std::string& why, Millis now);

 private:
  struct Exchange {
    Request request;
    Handler handler;
    Millis added_at = 0;
    Version version = -1;
  };

  [[nodiscard]] Millis deadline_of(const Exchange& exchange) const;
  void finish_dial(Millis now);
  void begin_dial(Millis now);
  void write(Millis now);
  Millis expire(Millis now);
  void close();
  void refuse(Exchange exchange, ErrorCode error, const std::string& why);

  Links& links_;
  Address address_;
  std::optional<Session> session_;
  std::unique_ptr<Dial> dial_;
  std::deque<Exchange> waiting_;
  std::deque<Exchange> in_flight_;
  Millis active_at_ = 0;  // When bytes last moved, or the wait for them began.
  Millis throttled_until_ = 0;
  Millis dial_at_ = 0;
  Millis backoff_ms_ = 0;
};

}  // namespace millrace::kafka::wire
