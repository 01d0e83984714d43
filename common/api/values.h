#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/api/reader.h"
#include "common/api/stream_app.h"

// Readers for the larger parts of a StreamApp's spec. Each takes a null pointer for a part that is absent.
namespace millrace::spec {

// Whether `servers` is a list of host or host:port, separated by commas.
bool is_server_list(std::string_view servers);

Kafka read_kafka(Reader& reader, const Node* node);
Resources read_resources(Reader& reader, const Node* node);
Storage read_storage(Reader& reader, const Node* node);
PodTemplate read_pod_template(Reader& reader, const Node* node);

// The name of a Kubernetes object; empty if it is absent or bad.
std::string read_object_name(Reader& reader, const Node* node);

// A Kubernetes quantity, as it was written.
std::optional<std::string> read_quantity(Reader& reader, const Node* node, bool of_bytes);

}  // namespace millrace::spec
