#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/clock.h"
#include "common/kafka/types.h"
#include "common/kafka/wire/metadata.h"

// The built-in client's view of a Config. The functions throw std::invalid_argument, naming a setting but not its
// value.
namespace millrace::kafka::wire {

// Why the built-in client cannot follow these settings of a user's, if it cannot. Nothing else keeps a setting from
// being ignored.
std::optional<std::string> why_not_honoured(const Config& config);

std::string text_setting(const Config& config, const std::string& name, std::string_view otherwise = {});
std::int64_t number_setting(const Config& config, const std::string& name, std::int64_t otherwise);
bool flag_setting(const Config& config, const std::string& name, bool otherwise);

// From host:port,[::1]:port.
std::vector<Address> parse_servers(std::string_view list);

struct TlsSettings {
  std::string authorities_pem;
  std::string authorities_path;  // A file or a folder. With neither, the system's are trusted.
  std::string certificate_pem;   // The client's, and then its chain.
  std::string key_pem;
};

struct SaslSettings {
  std::string mechanism;
  std::string username;
  std::string password;
  std::string kerberos_service;
  Config extensions;
};

struct ConnectionSettings {
  explicit ConnectionSettings(const Config& config);

  std::vector<Address> bootstrap;
  std::string client_id;
  std::optional<TlsSettings> tls;
  std::optional<SaslSettings> sasl;
  int address_family = 0;
  bool keepalive = false;
  bool no_delay = true;
  int send_buffer_bytes = 0;  // 0 leaves these two to the system.
  int receive_buffer_bytes = 0;
  Millis setup_timeout_ms = 0;
  Millis most_idle_ms = 0;  // 0 for no limit.
  Millis first_backoff_ms = 0;
  Millis longest_backoff_ms = 0;
};

}  // namespace millrace::kafka::wire
