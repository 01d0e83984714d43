#include "worker/frontend/manifest/formats.h"

#include <fmt/format.h>

#include "worker/serde/avro/format.h"

namespace millrace::topology::manifest {
namespace {

using spec::Node;

spec::Words plain_formats() { return {"string", "json", "long", "int", "double", "bytes"}; }

const Node* schema_field(const Node& fields, std::string_view part) {
  const Node* node = fields.find(fmt::format("{}Schema", part));
  return spec::is_set(node) ? node : nullptr;
}

void read_schema(spec::Reader& reader, const Node& node, serde::avro::Subject& subject) {
  if (node.kind != Node::Kind::kScalar) {
    // kubectl drops null fields, and so would take the meaning from "default": null.
    reader.report(node, "must be text", "write | after the colon, and the schema's JSON on the lines below");
    return;
  }
  const std::optional<std::string> text = reader.text(&node);
  if (!text) return;
  // YAML takes the quotes off "string".
  const bool is_word = text->find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string::npos;
  subject.json = is_word ? '"' + *text + '"' : *text;
  try {
    subject.schema = std::make_shared<const serde::avro::Schema>(subject.json);
  } catch (const serde::avro::InvalidSchema& error) {
    reader.report(node, fmt::format("is no Avro schema: {}", error.what()), "write it as in an .avsc file");
  }
}

}  // namespace

serde::FormatPtr topic_format(Compilation& compilation, const TopicUse& use, std::string_view part,
                              serde::FormatPtr fallback) {
  spec::Reader& reader = compilation.reader;
  spec::Words names = plain_formats();
  names.push_back(serde::kAvro);
  const Node* node = use.fields.find(part);
  const std::optional<std::size_t> index = reader.choice<std::size_t>(node, names);
  if (!index && spec::is_set(node)) return fallback;
  if (!index || names[*index] != serde::kAvro) {
    forbid_schema(reader, use.fields, part);
    return index ? serde::format_named(names[*index]) : fallback;
  }
  if (!compilation.app.schema_registry) {
    reader.report(*node, "avro needs a schema registry", "set spec.schemaRegistry.url");
  }
  serde::avro::Subject subject{.name = fmt::format("{}-{}", use.topic, part), .may_register = use.writes};
  if (const Node* schema = schema_field(use.fields, part)) read_schema(reader, *schema, subject);
  return serde::avro::make_format(compilation.schema_registry, std::move(subject));
}

void forbid_schema(spec::Reader& reader, const Node& fields, std::string_view part) {
  if (const Node* schema = schema_field(fields, part)) {
    reader.report(*schema, "applies only to the format avro", fmt::format("set `{}: avro`, or remove it", part));
  }
}

serde::FormatPtr store_format(spec::Reader& reader, const Node* node) {
  if (node != nullptr && node->text == serde::kAvro) {
    reader.report(*node, "a store cannot name avro", "remove it: the store then keeps Avro keys and values exactly");
    return nullptr;
  }
  const spec::Words names = plain_formats();
  const std::optional<std::size_t> index = reader.choice<std::size_t>(node, names);
  return index ? serde::format_named(names[*index]) : nullptr;
}

}  // namespace millrace::topology::manifest
