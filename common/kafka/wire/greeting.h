#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "common/kafka/wire/protocol.h"

// The messages that open a connection. The readers throw Malformed.
namespace millrace::kafka::wire {

inline constexpr Api kApiVersionsApi{"ApiVersions", 18, 0, 3, 3};
inline constexpr Api kSaslHandshakeApi{"SaslHandshake", 17, 1, 1, 2};
inline constexpr Api kSaslAuthenticateApi{"SaslAuthenticate", 36, 0, 2, 2};

struct ApiVersions {
  struct Range {
    Version oldest = 0;
    Version newest = 0;
  };

  ErrorCode error = kNoError;  // With one, nothing else is read.
  std::map<std::int16_t, Range> by_key;
  std::int64_t features_epoch = -1;
  int transaction_version = 0;

  // The newest that both sides know. Negative if there is none.
  [[nodiscard]] Version choose(const Api& api) const;

  // Leaves what `other` knows too, and the later features of the two.
  void narrow(const ApiVersions& other);
};

void write_api_versions_request(Writer& out, Version version);
ApiVersions read_api_versions_response(Reader in, Version version);

// For a broker that has no version of `api` in common with this client.
std::string why_too_old(const Api& api);

struct SaslHandshake {
  ErrorCode error = kNoError;
  std::string mechanisms;  // Those that the listener offers, with commas.
};
SaslHandshake read_sasl_handshake_response(Reader in);

struct SaslChallenge {
  ErrorCode error = kNoError;
  std::string message;
  std::string bytes;
  Millis session_ms = 0;  // 0 if the session never expires.
};
SaslChallenge read_sasl_authenticate_response(Reader in, Version version);

}  // namespace millrace::kafka::wire
