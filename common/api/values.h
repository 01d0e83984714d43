#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/api/node.h"
#include "common/api/reader.h"
#include "common/base/clock.h"

// Readers for the values of single fields, beyond the Reader's own. The rows of common/api/fields/spec.py name them.
// Each takes a null pointer for an absent field, and gives nothing for that or for a bad value, which it reports.
namespace millrace::spec {

// Whether `servers` is a list of host or host:port, separated by commas.
bool is_server_list(std::string_view servers);

// Such a list, without the spaces that may follow its commas.
std::optional<std::string> read_server_list(Reader& reader, const Node* node);

std::optional<std::string> read_word(Reader& reader, const Node* node, const Words& words);

// A problem never shows the text, which may hold a password.
std::optional<std::string> read_url(Reader& reader, const Node* node, const Words& schemes);

// Also gives a bad name, so that the topology is still checked as one whose image may hold processors.
std::optional<std::string> read_image(Reader& reader, const Node* node);

// An RFC 3339 time. Gives nothing for `earliest`.
std::optional<Millis> read_start_time(Reader& reader, const Node* node);

std::optional<Node> node_if_set(const Node* node);

// A librdkafka setting that a manifest may change. With neither bounds nor choices, its value is a name.
enum class Clients : std::uint8_t { kProducers, kConsumers, kAll };
struct ClientSetting {
  std::string_view name;
  Clients clients = Clients::kAll;
  std::optional<std::pair<int, int>> bounds;
  Words choices;
};
std::optional<std::string> read_client_setting(Reader& reader, const Node& node, const ClientSetting& setting);

// The name of a Kubernetes object.
std::optional<std::string> read_object_name(Reader& reader, const Node* node);

// Kubernetes quantities, as they were written. One of bytes is at least 1Mi.
std::optional<std::string> read_cpu_quantity(Reader& reader, const Node* node);
std::optional<std::string> read_byte_quantity(Reader& reader, const Node* node);
std::optional<std::uint64_t> read_byte_count(Reader& reader, const Node* node);

// Reports the keys that a pod's labels or annotations may not have.
void check_metadata_keys(Reader& reader, const Node* map);
std::map<std::string, std::string> read_labels(Reader& reader, const Node* map);

// Parts of a pod's spec. The API server checks their deeper levels when the operator applies them.
void check_tolerations(Reader& reader, const Node* node);
void check_affinity(Reader& reader, const Node* node);
void check_spread_constraints(Reader& reader, const Node* node);
void check_pull_secrets(Reader& reader, const Node* node);

}  // namespace millrace::spec
