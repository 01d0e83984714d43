#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "common/kafka/wire/protocol.h"

namespace millrace::kafka::wire {

struct Request {
  Api api;
  // Writes the body, with its final `tags`, in the newest version that both sides know. It is called on the client's
  // thread when the connection is ready: once, or never if the request fails first.
  std::function<void(Writer& out, Version version)> write;
  // From `send`. A quota's delay is added. A request that times out once it was sent closes its connection.
  Millis timeout_ms = 30'000;
  Millis wait_ms = 0;  // How long the broker may hold it on purpose, as it does a fetch.
};

// What became of a request.
struct Reply {
  // kNoError if there is a response, whatever that says. Otherwise kTransport, kTimedOut or kTooOld.
  ErrorCode error = kNoError;
  std::string cause;  // Of the error, with the broker's address.
  bool sent = false;  // With an error: the broker may have got the request, or may yet get it.

  Version version = 0;
  bool flexible = false;
  int transaction_version = 0;  // As Client::transaction_version.
  std::string_view body;        // After the header. Valid only until the handler returns.

  [[nodiscard]] Reader reader() const { return {body, flexible}; }
};

using Handler = std::function<void(const Reply& reply)>;

// Names a connection. A broker serves each connection's requests one at a time and in order, so requests that must not
// wait for each other take different lanes.
struct Route {
  NodeId node = -1;
  int lane = 0;  // Not negative.
  auto operator<=>(const Route&) const = default;
};

}  // namespace millrace::kafka::wire
