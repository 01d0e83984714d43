#include "common/api/values.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "common/base/text.h"
#include "common/base/units.h"

namespace millrace::spec {
namespace {

constexpr std::size_t kMaxObjectName = 253;
constexpr std::size_t kMaxLabel = 63;
constexpr double kLeastSensibleBytes = 0x1p20;

bool has_alphanumeric_ends(std::string_view text) {
  return !text.empty() && std::isalnum(static_cast<unsigned char>(text.front())) != 0 &&
         std::isalnum(static_cast<unsigned char>(text.back())) != 0;
}

bool is_object_name(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return name.size() <= kMaxObjectName && has_alphanumeric_ends(name) && !has("..") && !has(".-") && !has("-.") &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string_view::npos;
}

bool is_label_text(std::string_view text) { return !name_fault(text, kMaxLabel) && has_alphanumeric_ends(text); }

bool is_label_key(std::string_view key) {
  const std::size_t slash = key.find('/');
  if (slash == std::string_view::npos) return is_label_text(key);
  return is_object_name(key.substr(0, slash)) && is_label_text(key.substr(slash + 1));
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

std::optional<std::string> read_quantity(Reader& reader, const Node* node, bool of_bytes) {
  std::optional<std::string> text = reader.text(node);
  if (!text) return std::nullopt;
  const std::string example = of_bytes ? "write, for example, 256Mi or 10Gi" : "write, for example, 500m or 2";
  const std::optional<double> amount = parse_quantity(*text);
  if (!amount || !parse_bytes(*text)) {
    reader.report(*node, excerpt(*text) + " is not a quantity", example);
  } else if (of_bytes && *amount < kLeastSensibleBytes) {
    reader.report(*node, *text + " is less than 1Mi (a bare number is bytes, and m means thousandths)", example);
  } else {
    return text;
  }
  return std::nullopt;
}

}  // namespace

bool is_server_list(std::string_view servers) {
  for (std::size_t comma = servers.find(','); comma != std::string_view::npos; comma = servers.find(',')) {
    if (!is_server(servers.substr(0, comma))) return false;
    servers.remove_prefix(comma + 1);
  }
  return is_server(servers);
}

std::optional<std::string> read_server_list(Reader& reader, const Node* node) {
  if (node != nullptr && node->kind == Node::Kind::kList) {
    reader.report(*node, "must be text, not a list", "write host:port,host:port");
    return std::nullopt;
  }
  std::optional<std::string> servers = reader.text(node);
  if (!servers) return std::nullopt;
  for (std::size_t gap = servers->find(", "); gap != std::string::npos; gap = servers->find(", ", gap)) {
    servers->erase(gap + 1, 1);
  }
  if (is_server_list(*servers)) return servers;
  reader.report(*node, "is not a list of brokers", "write host:port,host:port, with no scheme");
  return std::nullopt;
}

std::optional<std::string> read_word(Reader& reader, const Node* node, const Words& words) {
  const auto index = reader.choice<std::size_t>(node, words);
  return index ? std::optional<std::string>(words[*index]) : std::nullopt;
}

std::optional<std::string> read_url(Reader& reader, const Node* node, const Words& schemes) {
  std::optional<std::string> url = reader.text(node);
  if (!url) return std::nullopt;
  const auto fits = [&](std::string_view scheme) { return url->starts_with(scheme) && url->size() > scheme.size(); };
  const bool plain = url->find_first_of("@ ") == std::string::npos && printable(*url) == *url;
  if (plain && std::ranges::any_of(schemes, fits)) return url;
  reader.report(*node, "is not a usable URL",
                "give it no spaces or credentials, and start it with one of: " + comma_separated(schemes));
  return std::nullopt;
}

std::optional<std::string> read_image(Reader& reader, const Node* node) {
  std::optional<std::string> image = reader.text(node);
  if (image && (image->find(' ') != std::string::npos || printable(*image) != *image)) {
    reader.report(*node, "is not an image's name", "write registry/name:tag, with no spaces");
  }
  return image;
}

std::optional<Millis> read_start_time(Reader& reader, const Node* node) {
  const std::optional<std::string> text = reader.text(node);
  if (!text || *text == "earliest") return std::nullopt;
  const std::optional<Millis> time = parse_time(*text);
  if (!time) {
    reader.report(*node, excerpt(*text) + " is not a time with a zone",
                  "write `earliest`, or a time such as 2026-03-01T00:00:00Z");
  }
  return time;
}

std::optional<Node> node_if_set(const Node* node) { return is_set(node) ? std::optional(*node) : std::nullopt; }

std::optional<std::string> read_client_setting(Reader& reader, const Node& node, const ClientSetting& setting) {
  if (!setting.choices.empty()) return read_word(reader, &node, setting.choices);
  if (!setting.bounds) return reader.name(&node, kMaxTopicLength);
  const auto [min, max] = *setting.bounds;
  return reader.integer(&node, min, max) ? std::optional(node.text) : std::nullopt;
}

std::optional<std::string> read_object_name(Reader& reader, const Node* node) {
  std::optional<std::string> name = reader.text(node);
  if (!name || is_object_name(*name)) return name;
  reader.report(*node, excerpt(*name) + " is not a Kubernetes name",
                "use lower-case letters, digits, '-' and '.', with a letter or digit at each end");
  return std::nullopt;
}

std::optional<std::string> read_cpu_quantity(Reader& reader, const Node* node) {
  return read_quantity(reader, node, /*of_bytes=*/false);
}

std::optional<std::string> read_byte_quantity(Reader& reader, const Node* node) {
  return read_quantity(reader, node, /*of_bytes=*/true);
}

std::optional<std::uint64_t> read_byte_count(Reader& reader, const Node* node) {
  const std::optional<std::int64_t> bytes = parse_bytes(read_byte_quantity(reader, node).value_or(""));
  return bytes ? std::optional(static_cast<std::uint64_t>(*bytes)) : std::nullopt;
}

void check_metadata_keys(Reader& reader, const Node* map) {
  for (const Node& entry : reader.entries(map)) {
    if (!is_label_key(entry.name)) {
      reader.report(entry, "is not a Kubernetes key",
                    "write name or example.com/name, with a name of up to 63 characters");
    } else if (entry.name.starts_with("millrace.dev/")) {
      reader.report(entry, "keys under millrace.dev/ belong to the operator", "use another prefix");
    } else if (entry.name.starts_with("container.apparmor.security.beta.kubernetes.io/")) {
      reader.report(entry, "could lift a worker's confinement", "remove it");
    }
  }
}

std::map<std::string, std::string> read_labels(Reader& reader, const Node* map) {
  check_metadata_keys(reader, map);
  for (const Node& entry : reader.entries(map)) {
    if (entry.text.empty() || is_label_text(entry.text)) continue;
    reader.report(entry, excerpt(entry.text) + " is not a label's value",
                  "use up to 63 letters, digits, '.', '_' and '-', with a letter or digit at each end");
  }
  return reader.text_map(map);
}

void check_tolerations(Reader& reader, const Node* node) {
  for (const Node& toleration : reader.list(node)) {
    reader.object(&toleration, {"key", "operator", "value", "effect", "tolerationSeconds"});
  }
}

void check_affinity(Reader& reader, const Node* node) {
  reader.object(node, {"nodeAffinity", "podAffinity", "podAntiAffinity"});
}

void check_spread_constraints(Reader& reader, const Node* node) {
  for (const Node& constraint : reader.list(node)) reader.entries(&constraint);
}

void check_pull_secrets(Reader& reader, const Node* node) {
  for (const Node& secret : reader.list(node)) {
    read_object_name(reader, reader.required(reader.object(&secret, {"name"}), "name", "registry-login"));
  }
}

}  // namespace millrace::spec
