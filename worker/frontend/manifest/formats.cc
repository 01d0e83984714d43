#include "worker/frontend/manifest/formats.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>

#include "worker/serde/format.h"

namespace millrace::topology::manifest {
namespace {

using spec::Node;

// The names of all formats, or of those that have a trait.
spec::Words format_names(bool serde::FormatTraits::* trait = nullptr) {
  spec::Words names;
  for (const serde::FormatTraits* format : serde::all_formats()) {
    if (trait == nullptr || format->*trait) names.push_back(format->name);
  }
  return names;
}

// Null if the field is absent, or names none of them.
const serde::FormatTraits* read_format(spec::Reader& reader, const Node* node, const spec::Words& names) {
  const std::optional<std::size_t> index = reader.choice<std::size_t>(node, names);
  return index ? serde::find_format(names[*index]) : nullptr;
}

const Node* schema_field(const Node& fields, std::string_view part) {
  const Node* node = fields.find(fmt::format("{}Schema", part));
  return spec::is_set(node) ? node : nullptr;
}

// Null if the schema has been reported as unusable.
serde::FormatPtr make_with_schema(spec::Reader& reader, const serde::FormatTraits& format, serde::FormatOptions options,
                                  const Node& schema) {
  if (schema.kind != Node::Kind::kScalar) {
    // kubectl drops null fields, and so would take the meaning from "default": null.
    reader.report(schema, "must be text", "write | after the colon, and the schema's JSON on the lines below");
    return nullptr;
  }
  options.schema = reader.text(&schema);
  try {
    return format.make(options);
  } catch (const serde::InvalidSchema& error) {
    reader.report(schema, fmt::format("is no {} schema: {}", format.title, error.what()),
                  std::string(format.schema_remedy));
    return nullptr;
  }
}

}  // namespace

serde::FormatPtr topic_format(Compilation& compilation, const TopicUse& use, std::string_view part,
                              serde::FormatPtr fallback) {
  spec::Reader& reader = compilation.reader;
  const Node* node = use.fields.find(part);
  const serde::FormatTraits* format = read_format(reader, node, format_names());
  if (format == nullptr) {
    if (!spec::is_set(node)) forbid_schema(reader, use.fields, part);
    return fallback;
  }
  if (format->needs_registry && !compilation.app.schema_registry) {
    reader.report(*node, fmt::format("{} needs a schema registry", format->name), "set spec.schemaRegistry.url");
  }
  const serde::FormatOptions options{.registry = compilation.schema_registry,
                                     .subject = fmt::format("{}-{}", use.topic, part),
                                     .may_register = use.writes};
  if (!format->takes_schema) {
    forbid_schema(reader, use.fields, part);
  } else if (const Node* schema = schema_field(use.fields, part)) {
    if (serde::FormatPtr made = make_with_schema(reader, *format, options, *schema)) return made;
  }
  return format->make(options);
}

void forbid_schema(spec::Reader& reader, const Node& fields, std::string_view part) {
  const Node* schema = schema_field(fields, part);
  if (schema == nullptr) return;
  const spec::Words names = format_names(&serde::FormatTraits::takes_schema);
  reader.report(*schema, fmt::format("applies only to the format {}", fmt::join(names, " or ")),
                fmt::format("set `{}: {}`, or remove it", part, names.front()));
}

serde::FormatPtr store_format(spec::Reader& reader, const Node* node) {
  const serde::FormatTraits* named = node != nullptr ? serde::find_format(node->text) : nullptr;
  if (named != nullptr && !named->storable) {
    reader.report(*node, fmt::format("a store cannot name {}", named->name),
                  fmt::format("remove it: the store then keeps {} keys and values exactly", named->title));
    return nullptr;
  }
  const serde::FormatTraits* format = read_format(reader, node, format_names(&serde::FormatTraits::storable));
  return format != nullptr ? format->make({}) : nullptr;
}

}  // namespace millrace::topology::manifest
