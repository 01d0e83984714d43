#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "common/base/clock.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/channel.h"
#include "common/kafka/wire/greeting.h"
#include "common/kafka/wire/settings.h"
#include "common/kafka/wire/socket.h"

namespace millrace::kafka {
class Login;
}  // namespace millrace::kafka

namespace millrace::kafka::wire {

// All that it takes to open a client's connections. Threads may share it.
struct Dialer {
  // Throws std::invalid_argument.
  explicit Dialer(const Config& config);

  ConnectionSettings settings;
  std::optional<TlsContext> tls;
  std::shared_ptr<Login> login;
};

// A connection that is ready for requests.
struct Session {
  Channel channel;
  ApiVersions versions;
  std::optional<Millis> log_in_again_at;  // On the steady clock (KIP-368).
};

// Opens one connection, or logs in on it again. Name servers, identity providers and KDCs can only be asked by calls
// that block, so this has a thread for as long as it takes.
class Dial {
 public:
  struct Outcome {
    std::optional<Session> session;
    ErrorCode error = kNoError;  // Without a session: kTransport or kTooOld.
    std::string cause;
  };

  // With a `session`, which must await no response, it only logs in. `on_done` is signalled at the end.
  Dial(const Dialer& dialer, Address address, std::optional<Session> session, const PollWakeup& on_done);
  ~Dial();  // Cancels it, but has to wait for a call that blocks.
  Dial(const Dial&) = delete;
  Dial& operator=(const Dial&) = delete;

  void cancel() const { cancelled_.signal(); }
  [[nodiscard]] bool done() const { return done_; }
  // Only when it is done.
  [[nodiscard]] Outcome& outcome() { return outcome_; }

 private:
  Outcome outcome_;
  std::atomic<bool> done_ = false;
  PollWakeup cancelled_;
  std::thread thread_;
};

}  // namespace millrace::kafka::wire
