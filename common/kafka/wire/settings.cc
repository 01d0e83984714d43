#include "common/kafka/wire/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <stdexcept>

#include "common/base/text.h"
#include "common/kafka/login.h"
#include "common/kafka/wire/codec.h"

namespace millrace::kafka::wire {
namespace {

// docs/data-client.md has the same list. Those under login_setting::kPrefix are honoured too.
constexpr auto kHonoured = std::to_array<std::string_view>({
    "batch.num.messages",
    "batch.size",
    "broker.address.family",
    "check.crcs",
    "client.id",
    "client.rack",
    "compression.level",
    "compression.type",
    "connections.max.idle.ms",
    "fetch.max.bytes",
    "fetch.min.bytes",
    "fetch.wait.max.ms",
    "linger.ms",
    "max.partition.fetch.bytes",
    "message.max.bytes",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "sasl.kerberos.service.name",
    "sasl.mechanism",
    "sasl.mechanisms",
    "sasl.password",
    "sasl.username",
    "security.protocol",
    "socket.connection.setup.timeout.ms",
    "socket.keepalive.enable",
    "socket.nagle.disable",
    "socket.receive.buffer.bytes",
    "socket.send.buffer.bytes",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.pem",
    "ssl.key.pem",
});

constexpr int kDefaultPort = 9092;
// Azure's load balancers drop a connection that is idle for four minutes, and tell neither side.
constexpr Millis kDefaultMostIdleMs = 230'000;

[[noreturn]] void refuse(std::string_view name) {
  throw std::invalid_argument(
      fmt::format("the built-in client does not take this value for {}; correct it in spec.kafka.config", name));
}

std::string protocol_of(const Config& config) {
  return absl::AsciiStrToLower(text_setting(config, "security.protocol", "plaintext"));
}

// Of two names for one setting, librdkafka takes the later.
std::string mechanism_of(const Config& config) {
  return text_setting(config, "sasl.mechanisms", text_setting(config, "sasl.mechanism", "GSSAPI"));
}

TlsSettings tls_settings(const Config& config) {
  const std::string location = text_setting(config, "ssl.ca.location");
  return {.authorities_pem = text_setting(config, "ssl.ca.pem"),
          .authorities_path = location == "probe" ? "" : location,
          .certificate_pem = text_setting(config, "ssl.certificate.pem"),
          .key_pem = text_setting(config, "ssl.key.pem")};
}

SaslSettings sasl_settings(const Config& config) {
  SaslSettings sasl{.mechanism = mechanism_of(config),
                    .username = text_setting(config, "sasl.username"),
                    .password = text_setting(config, "sasl.password"),
                    .kerberos_service = text_setting(config, "sasl.kerberos.service.name", "kafka")};
  for (const auto& [name, value] : config) {
    if (name.starts_with(login_setting::kExtensionPrefix)) {
      sasl.extensions[name.substr(login_setting::kExtensionPrefix.size())] = value;
    }
  }
  return sasl;
}

int address_family_of(const Config& config) {
  const std::string family = absl::AsciiStrToLower(text_setting(config, "broker.address.family", "any"));
  if (family == "v4") return AF_INET;
  if (family == "v6") return AF_INET6;
  if (family != "any") refuse("broker.address.family");
  return AF_UNSPEC;
}

// librdkafka also takes fractions, and words in capitals.
bool takes_value(std::string_view name, std::string_view value) {
  const auto ends_with_any = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
  };
  std::int64_t number = 0;
  bool flag = false;
  if (ends_with_any({".ms", ".bytes", ".size", ".messages", ".level"})) return absl::SimpleAtoi(value, &number);
  if (ends_with_any({".crcs", ".enable", ".disable"})) return absl::SimpleAtob(value, &flag);
  return name != "compression.type" || codec_named(value);
}

Address parse_server(std::string_view server) {
  if (const std::size_t scheme = server.find("://"); scheme != std::string_view::npos) server.remove_prefix(scheme + 3);
  int port = kDefaultPort;
  const std::size_t colon = server.rfind(':');
  // An IPv6 address has colons of its own, so it needs brackets to have a port.
  if (colon != std::string_view::npos && (colon == server.find(':') || server[colon - 1] == ']')) {
    if (!absl::SimpleAtoi(server.substr(colon + 1), &port)) refuse("bootstrap.servers");
    server = server.substr(0, colon);
  }
  if (server.starts_with('[') && server.ends_with(']')) server = server.substr(1, server.size() - 2);
  return {server.empty() ? "localhost" : std::string(server), port};
}

}  // namespace

std::optional<std::string> why_not_honoured(const Config& config) {
  bool has_login = false;
  for (const auto& [name, value] : config) {
    if (name.starts_with(login_setting::kPrefix)) {
      has_login = true;
    } else if (std::ranges::find(kHonoured, name) == kHonoured.end()) {
      return fmt::format("only librdkafka has the setting {}", spec::printable(name));
    } else if (!takes_value(name, value)) {
      return fmt::format("the built-in client does not take this value for {}", name);
    }
  }
  if (!protocol_of(config).starts_with("sasl_")) return std::nullopt;
  const std::string mechanism = mechanism_of(config);
  if (mechanism == "PLAIN" || mechanism == "SCRAM-SHA-256" || mechanism == "SCRAM-SHA-512") return std::nullopt;
  if (has_login && (mechanism == "OAUTHBEARER" || mechanism == "GSSAPI")) return std::nullopt;
  return fmt::format("only librdkafka logs in with {} without settings under {}*", spec::printable(mechanism),
                     login_setting::kPrefix);
}

std::string text_setting(const Config& config, const std::string& name, std::string_view otherwise) {
  const auto found = config.find(name);
  return found == config.end() ? std::string(otherwise) : found->second;
}

std::int64_t number_setting(const Config& config, const std::string& name, std::int64_t otherwise) {
  const auto found = config.find(name);
  if (found != config.end() && !absl::SimpleAtoi(found->second, &otherwise)) refuse(name);
  return otherwise;
}

bool flag_setting(const Config& config, const std::string& name, bool otherwise) {
  const auto found = config.find(name);
  if (found != config.end() && !absl::SimpleAtob(found->second, &otherwise)) refuse(name);
  return otherwise;
}

std::vector<Address> parse_servers(std::string_view list) {
  std::vector<Address> servers;
  for (const std::string_view server : absl::StrSplit(list, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    servers.push_back(parse_server(server));
  }
  if (servers.empty()) throw std::invalid_argument("no broker is named; set spec.kafka.bootstrapServers");
  return servers;
}

ConnectionSettings::ConnectionSettings(const Config& config)
    : bootstrap(parse_servers(text_setting(config, "bootstrap.servers"))),
      client_id(text_setting(config, "client.id", "millrace")),
      address_family(address_family_of(config)),
      keepalive(flag_setting(config, "socket.keepalive.enable", false)),
      no_delay(flag_setting(config, "socket.nagle.disable", true)),
      send_buffer_bytes(static_cast<int>(number_setting(config, "socket.send.buffer.bytes", 0))),
      receive_buffer_bytes(static_cast<int>(number_setting(config, "socket.receive.buffer.bytes", 0))),
      setup_timeout_ms(number_setting(config, "socket.connection.setup.timeout.ms", 30'000)),
      most_idle_ms(number_setting(config, "connections.max.idle.ms", kDefaultMostIdleMs)),
      first_backoff_ms(number_setting(config, "reconnect.backoff.ms", 50)),
      longest_backoff_ms(number_setting(config, "reconnect.backoff.max.ms", 1000)) {
  const std::string protocol = protocol_of(config);
  if (protocol == "ssl" || protocol == "sasl_ssl") tls = tls_settings(config);
  if (protocol == "sasl_plaintext" || protocol == "sasl_ssl") sasl = sasl_settings(config);
  if (!tls && !sasl && protocol != "plaintext") refuse("security.protocol");
}

}  // namespace millrace::kafka::wire
