#pragma once

#include <string>
#include <string_view>

#include "worker/frontend/manifest/step.h"
#include "worker/plan/routed_formats.h"

// The fields that name formats and their schemas.
namespace millrace::topology::manifest {

// A source or a sink.
struct TopicUse {
  const spec::Node& fields;
  std::string topic;
  bool writes = false;
  bool has_envelope = false;      // Its values then have Kafka Connect's logical types.
  bool keys_like_values = false;  // Unless `key` is given.
};

// `others`, of which the topic is the first, and the fields that topic_format reads.
spec::Words with_format_fields(spec::Words others);

// `part` is key or value. The result comes from that field, and from those that start with it, such as keySchema.
// If its subject is named after the topic, `for_topic` is given what makes the format for any other.
serde::FormatPtr topic_format(Compilation& compilation, const TopicUse& use, std::string_view part,
                              serde::FormatPtr fallback, FormatForTopic* for_topic = nullptr);

// Reports a schema, a subject or a message for that part, whose format takes none.
void forbid_schema(spec::Reader& reader, const spec::Node& fields, std::string_view part);

// Null if the field is absent.
serde::FormatPtr store_format(spec::Reader& reader, const spec::Node* node);

}  // namespace millrace::topology::manifest
