#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "common/api/topic_config.h"
#include "common/api/values.h"
#include "common/base/text.h"

namespace millrace::spec {
namespace {

enum class Clients : std::uint8_t { kProducers, kConsumers, kAll };
enum class Type : std::uint8_t { kInteger, kBoolean, kCodec, kAddressFamily, kName };

struct Setting {
  std::string_view name;
  Clients clients;
  Type type;
  int min = 0;
  int max = 0;
};

// Only tuning. Nothing here reads a file, runs a program, loads a plug-in, names an address or weakens delivery. The
// ranges lie within librdkafka's own, and keep a batch's wait well inside a transaction's timeout.
constexpr int kHundredMegabytes = 100'000'000;
constexpr int kHour = 3'600'000;
constexpr auto kSettings = std::to_array<Setting>({
    {"batch.num.messages", Clients::kProducers, Type::kInteger, 1, 1'000'000},
    {"batch.size", Clients::kProducers, Type::kInteger, 1, kHundredMegabytes},
    {"broker.address.family", Clients::kAll, Type::kAddressFamily},
    {"check.crcs", Clients::kConsumers, Type::kBoolean},
    {"client.rack", Clients::kConsumers, Type::kName},
    {"compression.level", Clients::kProducers, Type::kInteger, -1, 12},
    {"compression.type", Clients::kProducers, Type::kCodec},
    {"connections.max.idle.ms", Clients::kAll, Type::kInteger, 0, 24 * kHour},
    {"fetch.max.bytes", Clients::kConsumers, Type::kInteger, 1'000'000, kHundredMegabytes},
    {"fetch.min.bytes", Clients::kConsumers, Type::kInteger, 1, kHundredMegabytes},
    {"fetch.wait.max.ms", Clients::kConsumers, Type::kInteger, 0, 5000},
    {"linger.ms", Clients::kProducers, Type::kInteger, 0, 1000},
    {"max.partition.fetch.bytes", Clients::kConsumers, Type::kInteger, 1, kHundredMegabytes},
    {"message.max.bytes", Clients::kProducers, Type::kInteger, 1000, kHundredMegabytes},
    {"reconnect.backoff.max.ms", Clients::kAll, Type::kInteger, 100, kHour},
    {"socket.connection.setup.timeout.ms", Clients::kAll, Type::kInteger, 1000, kHour},
    {"socket.keepalive.enable", Clients::kAll, Type::kBoolean},
    {"socket.nagle.disable", Clients::kAll, Type::kBoolean},
    {"socket.receive.buffer.bytes", Clients::kAll, Type::kInteger, 0, kHundredMegabytes},
    {"socket.send.buffer.bytes", Clients::kAll, Type::kInteger, 0, kHundredMegabytes},
});

std::optional<std::string> read_word(Reader& reader, const Node* node, const Words& words) {
  const auto index = reader.choice<std::size_t>(node, words);
  return index ? std::optional<std::string>(words[*index]) : std::nullopt;
}

std::optional<std::string> read_setting(Reader& reader, const Node& node, const Setting& setting) {
  switch (setting.type) {
    case Type::kInteger:
      return reader.integer(&node, setting.min, setting.max) ? std::optional(node.text) : std::nullopt;
    case Type::kBoolean:
      return read_word(reader, &node, {"true", "false"});
    case Type::kCodec:
      return read_word(reader, &node, {"none", "gzip", "snappy", "lz4", "zstd"});
    case Type::kAddressFamily:
      return read_word(reader, &node, {"any", "v4", "v6"});
    case Type::kName:
      break;
  }
  return reader.name(&node, kMaxTopicLength);
}

void read_config(Reader& reader, const Node* config, Kafka& kafka) {
  Words names;
  for (const Setting& setting : kSettings) names.push_back(setting.name);
  for (const Node& entry : reader.entries(config)) {
    const auto found = std::find(names.begin(), names.end(), entry.name);
    if (found == names.end()) {
      // The value is not shown: it may be a password.
      reader.report(entry, "is not a setting that a manifest may change", offer(entry.name, names, "allowed settings"));
      continue;
    }
    const Setting& setting = kSettings.at(static_cast<std::size_t>(found - names.begin()));
    const std::optional<std::string> value = read_setting(reader, entry, setting);
    if (!value) continue;
    if (setting.clients != Clients::kConsumers) kafka.producer_config[entry.name] = *value;
    if (setting.clients != Clients::kProducers) kafka.consumer_config[entry.name] = *value;
  }
}

bool is_server(std::string_view server) {
  const bool bracketed = server.starts_with('[');
  const std::size_t host_end = bracketed ? server.find(']') + 1 : std::min(server.find(':'), server.size());
  if (host_end <= (bracketed ? 2 : 0)) return false;
  const std::string_view host = bracketed ? server.substr(1, host_end - 2) : server.substr(0, host_end);
  const auto legal = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == ':';
  };
  if (!std::all_of(host.begin(), host.end(), legal)) return false;
  const std::string_view rest = server.substr(host_end);
  if (rest.empty()) return true;
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(rest.begin() + 1, rest.end(), port);
  return rest.front() == ':' && error == std::errc() && end == rest.end() && port > 0;
}

std::string read_servers(Reader& reader, const Node* node) {
  if (node != nullptr && node->kind == Node::Kind::kList) {
    reader.report(*node, "must be text, not a list", "write host:port,host:port");
    return "";
  }
  std::string servers = reader.text(node).value_or("");
  for (std::size_t gap = servers.find(", "); gap != std::string::npos; gap = servers.find(", ", gap)) {
    servers.erase(gap + 1, 1);
  }
  if (servers.empty() || is_server_list(servers)) return servers;
  reader.report(*node, "is not a list of brokers", "write host:port,host:port, with no scheme");
  return "";
}

}  // namespace

bool is_server_list(std::string_view servers) {
  for (std::size_t comma = servers.find(','); comma != std::string_view::npos; comma = servers.find(',')) {
    if (!is_server(servers.substr(0, comma))) return false;
    servers.remove_prefix(comma + 1);
  }
  return is_server(servers);
}

Kafka read_kafka(Reader& reader, const Node* node) {
  const Node& map =
      reader.object(node, {"bootstrapServers", "replicationFactor", "topicConfig", "config", "tls", "sasl"});
  Kafka kafka{.bootstrap_servers = read_servers(reader, map.find("bootstrapServers")),
              .replication_factor = reader.integer(map.find("replicationFactor"), 1, 32),
              .topic_config = read_topic_config(reader, map.find("topicConfig"))};
  read_config(reader, map.find("config"), kafka);
  if (is_set(map.find("tls"))) {
    const Node& tls = reader.object(map.find("tls"), {"secretName", "caSecretName"});
    kafka.tls = KafkaTls{.secret_name = read_object_name(reader, tls.find("secretName")),
                         .ca_secret_name = read_object_name(reader, tls.find("caSecretName"))};
  }
  if (is_set(map.find("sasl"))) {
    const Node& sasl = reader.object(map.find("sasl"), {"mechanism", "secretName"});
    const Node* mechanism = reader.required(sasl, "mechanism", "SCRAM-SHA-512");
    kafka.sasl =
        KafkaSasl{.mechanism = read_word(reader, mechanism, {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}).value_or(""),
                  .secret_name = read_object_name(reader, reader.required(sasl, "secretName", "kafka-user"))};
  }
  return kafka;
}

}  // namespace millrace::spec
