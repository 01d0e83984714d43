#pragma once

#include <string>

#include "common/api/node.h"
#include "common/api/reader.h"
#include "common/api/spec_types.h"

// What one row of common/api/fields/spec.py cannot say, because it takes several fields. The table names each function.
namespace millrace::spec {

// Defaults that follow from the fields read so far.
std::string default_application_id(const StreamApp& app);
bool has_storage_class(const Storage& storage);

// A rule gets an object as it was written, and what has been read from it so far. It reports problems to the reader.
void check_application_id(Reader& reader, const Node& spec, const StreamApp& app);
void require_brokers(Reader& reader, const Node& spec, const StreamApp& app);
void require_topology_or_image(Reader& reader, const Node& spec, const StreamApp& app);
void check_requests_within_limits(Reader& reader, const Node& map, const Resources& resources);
void check_one_start(Reader& reader, const Node& map, const Reprocess& reprocess);
void check_savepoint_store(Reader& reader, const Node& spec, const StreamApp& app);
void check_storage_class(Reader& reader, const Node& map, const Storage& storage);
void check_annotation_keys(Reader& reader, const Node& metadata, const PodTemplate& pod);

// These rules also fill members.
void read_client_settings(Reader& reader, const Node& map, Kafka& kafka);
void read_dead_letter_topic(Reader& reader, const Node& map, OnError& on_error);
void keep_pod_spec(Reader& reader, const Node& spec, PodTemplate& pod);

}  // namespace millrace::spec
