#include "worker/frontend/manifest/formats.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>
#include <utility>

#include "worker/serde/format.h"
#include "worker/serde/registry/subject.h"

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

// As in valueSchema. Null if it is absent.
const Node* part_field(const Node& fields, std::string_view part, std::string_view suffix) {
  const Node* node = fields.find(fmt::format("{}{}", part, suffix));
  return spec::is_set(node) ? node : nullptr;
}

// Null if it is absent, or has been reported since `format`, which may be null, lacks the trait.
const Node* field_for(spec::Reader& reader, const Node& fields, std::string_view part, std::string_view suffix,
                      const serde::FormatTraits* format, bool serde::FormatTraits::* trait) {
  const Node* node = part_field(fields, part, suffix);
  if (node == nullptr || (format != nullptr && format->*trait)) return node;
  const spec::Words names = format_names(trait);
  reader.report(*node, fmt::format("applies only to the format {}", fmt::join(names, " or ")),
                names.empty() ? "remove it" : fmt::format("set `{}: {}`, or remove it", part, names.front()));
  return nullptr;
}

// The fields that go with the name of a format.
struct FormatFields {
  FormatFields(spec::Reader& reader, const Node& fields, std::string_view part, const serde::FormatTraits* format)
      : schema(field_for(reader, fields, part, "Schema", format, &serde::FormatTraits::takes_schema)),
        subject(field_for(reader, fields, part, "Subject", format, &serde::FormatTraits::needs_registry)),
        message(field_for(reader, fields, part, "Message", format, &serde::FormatTraits::takes_message)) {}

  const Node* schema;
  const Node* subject;
  const Node* message;
};

void read_subject(spec::Reader& reader, const Node& node, const TopicUse& use, const serde::FormatTraits& format,
                  serde::FormatOptions& options) {
  const std::optional<std::string> name = reader.text(&node);
  if (!name) return;
  if (*name == "none" && format.can_be_bare) {
    options.bare = true;
  } else if (!serde::choose_subject(*name, use.topic, options)) {
    reader.report(node, "is no subject's name", serde::kSubjectRemedy);
  }
}

// Null if a field has been reported as unusable.
serde::FormatPtr make_format(spec::Reader& reader, const serde::FormatTraits& format, const Node& name,
                             const FormatFields& fields, serde::FormatOptions& options) {
  if (fields.schema != nullptr && fields.schema->kind != Node::Kind::kScalar) {
    // kubectl drops null fields, and so would take the meaning from "default": null.
    reader.report(*fields.schema, "must be text", "write | after the colon, and the schema's JSON on the lines below");
    return nullptr;
  }
  options.schema = reader.text(fields.schema);
  options.message = reader.text(fields.message).value_or("");
  if (options.bare && !options.schema) {
    reader.report(*fields.subject, "leaves the records without a schema",
                  fmt::format("add {}Schema", options.is_key ? "key" : "value"));
    return nullptr;
  }
  try {
    return format.make(options);
  } catch (const serde::NoRecordName& error) {
    reader.report(*fields.subject, error.what(), serde::kNoRecordNameRemedy);
  } catch (const serde::InvalidSchema& error) {
    reader.report(fields.schema != nullptr ? *fields.schema : name,
                  fmt::format("is no {} schema: {}", format.title, error.what()), std::string(format.schema_remedy));
  }
  return nullptr;
}

}  // namespace

spec::Words with_format_fields(spec::Words others) {
  others.insert(others.begin() + 1, {"key", "value", "keySchema", "valueSchema", "keySubject", "valueSubject",
                                     "keyMessage", "valueMessage"});
  return others;
}

serde::FormatPtr topic_format(Compilation& compilation, const TopicUse& use, std::string_view part,
                              serde::FormatPtr fallback, FormatForTopic* for_topic) {
  spec::Reader& reader = compilation.reader;
  const Node* node = use.fields.find(part);
  if (use.keys_like_values && !spec::is_set(node)) node = use.fields.find("value");
  const serde::FormatTraits* format = read_format(reader, node, format_names());
  if (format == nullptr) {
    if (!spec::is_set(node)) forbid_schema(reader, use.fields, part);
    return fallback;
  }
  const FormatFields fields(reader, use.fields, part, format);
  serde::FormatOptions options{.registry = compilation.schema_registry,
                               .subject = fmt::format("{}-{}", use.topic, part),
                               .is_key = part == "key",
                               .may_register = use.writes,
                               .connect_types = use.has_envelope && part == "value",
                               .on_broker = compilation.on_broker};
  if (fields.subject != nullptr) read_subject(reader, *fields.subject, use, *format, options);
  if (format->needs_registry && !compilation.app.schema_registry && !options.bare) {
    options.bare = format->can_be_bare && fields.schema != nullptr && fields.subject == nullptr;
    if (!options.bare) {
      reader.report(*node, fmt::format("{} needs a schema registry", format->name), "set spec.schemaRegistry.url");
    }
  }
  serde::FormatPtr made = make_format(reader, *format, *node, fields, options);
  const bool by_topic = fields.subject == nullptr || options.naming == serde::SubjectNaming::kTopicRecord;
  // A source looks its keySchema up in a subject.
  if (spec::is_set(use.fields.find("topicPattern")) && options.is_key && format->needs_registry && !options.bare &&
      options.schema && by_topic) {
    reader.report(*fields.schema, "belongs to no one subject, since a pattern has many topics",
                  "add keySubject, with any one subject that has this schema");
  }
  if (for_topic != nullptr && made && format->needs_registry && !options.bare && by_topic) {
    const std::string suffix = fields.subject == nullptr ? fmt::format("-{}", part) : "";
    *for_topic = [format, options, suffix](const std::string& topic) {
      serde::FormatOptions own = options;
      own.subject = topic + suffix;
      return format->make(own);
    };
  }
  return made ? made : format->make({});
}

void forbid_schema(spec::Reader& reader, const Node& fields, std::string_view part) {
  [[maybe_unused]] const FormatFields reported(reader, fields, part, nullptr);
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
