#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/kafka/wire/settings.h"

namespace millrace::kafka {
class Login;
}  // namespace millrace::kafka

namespace millrace::kafka::wire {

// The client's side of one SASL exchange, on one thread. Its calls may block for a token or a ticket. They throw
// ConnectionError, or identity::LoginError.
class SaslExchange {
 public:
  virtual ~SaslExchange() = default;

  [[nodiscard]] virtual std::string first_message() = 0;

  // The next message. Empty once the client is satisfied.
  [[nodiscard]] virtual std::optional<std::string> answer(std::string_view challenge) = 0;
};

// `login` is needed for OAUTHBEARER and GSSAPI.
std::unique_ptr<SaslExchange> begin_sasl(const SaslSettings& settings, Login* login, const std::string& host);

// RFC 5802. `nonce` must be unpredictable, and have no comma.
std::unique_ptr<SaslExchange> begin_scram(const SaslSettings& settings, std::string nonce);

}  // namespace millrace::kafka::wire
