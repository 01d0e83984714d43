#pragma once

#include <string>
#include <string_view>

#include "worker/frontend/manifest/step.h"

// The fields that name formats and their schemas.
namespace millrace::topology::manifest {

// A source or a sink.
struct TopicUse {
  const spec::Node& fields;
  std::string topic;
  bool writes = false;
};

// `part` is key or value. The result comes from that field, and from keySchema or valueSchema.
serde::FormatPtr topic_format(Compilation& compilation, const TopicUse& use, std::string_view part,
                              serde::FormatPtr fallback);

// Reports a schema for that part, whose format takes none.
void forbid_schema(spec::Reader& reader, const spec::Node& fields, std::string_view part);

// Null if the field is absent.
serde::FormatPtr store_format(spec::Reader& reader, const spec::Node* node);

}  // namespace millrace::topology::manifest
