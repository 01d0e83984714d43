#include "worker/frontend/dsl/schemas.h"

#include <fmt/format.h>

#include <span>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "worker/frontend/dsl/access.h"
#include "worker/serde/format.h"
#include "worker/serde/protobuf/format.h"
#include "worker/serde/registry/bearer.h"
#include "worker/serde/registry/registry.h"
#include "worker/serde/registry/subject.h"

namespace millrace::detail {
namespace {

// Keys are kept in the format of their type, so that they meet those that the program makes, and outlast their schema.
class TypedKeys final : public serde::Format {
 public:
  TypedKeys(serde::FormatPtr on_topic, serde::FormatPtr of_type)
      : on_topic_(std::move(on_topic)), of_type_(std::move(of_type)) {}

  [[nodiscard]] std::string_view name() const override { return on_topic_->name(); }
  [[nodiscard]] const serde::FormatTraits& traits() const override { return on_topic_->traits(); }
  [[nodiscard]] serde::KeyEquality key_equality() const override { return serde::KeyEquality::kOnceEncoded; }
  [[nodiscard]] serde::FormatPtr key_form() const override { return of_type_; }

  [[nodiscard]] expr::Value decode(std::string_view bytes) const override { return on_topic_->decode(bytes); }
  [[nodiscard]] expr::Value decode_record(std::string_view bytes, std::span<const HeaderView> headers) const override {
    return on_topic_->decode_record(bytes, headers);
  }
  [[nodiscard]] expr::Value shown(std::string_view bytes) const override { return on_topic_->shown(bytes); }
  void encode(const expr::Value& value, std::string& out) const override { on_topic_->encode(value, out); }

 private:
  serde::FormatPtr on_topic_;
  serde::FormatPtr of_type_;
};

const serde::FormatTraits& traits_of(Schema::Language language) {
  if (language == Schema::Language::kProtobuf) return serde::protobuf::kTraits;
  return *serde::find_format(language == Schema::Language::kAvro ? "avro" : "jsonSchema");
}

serde::FormatPtr for_classes(const Schema& schema, const serde::FormatOptions& options) {
  if (options.offline() && !options.schema) return format_of(Format::kBytes);
  if (!options.is_key || schema.canonical_key == nullptr) return serde::protobuf::make_for_classes(options, {});
  return serde::protobuf::make_for_classes(options, [respell = schema.canonical_key](std::string_view bytes) {
    return blaming_the_record([&] { return respell(bytes); });
  });
}

}  // namespace

serde::FormatPtr topic_format(const topology::Origin& at, const std::optional<Schema>& schema, const TopicPart& part,
                              SchemaAccess& access) {
  if (!schema) return format_of(part.of_type);
  access.is_used = true;
  const std::string_view word = part.is_key ? "key" : "value";
  const serde::FormatTraits& traits = traits_of(schema->language);
  const bool is_bare = traits.can_be_bare && !schema->text.empty() &&
                       (schema->subject == "none" || (schema->subject.empty() && !access.registry));
  const bool is_class = schema->language == Schema::Language::kProtobuf && part.of_type == Format::kBytes;
  if (!is_bare || !is_class) access.differs_offline = true;
  if (access.on_broker && !access.registry && !is_bare) {
    throw topology::BuildError(at, fmt::format("its {} schema needs a schema registry", word),
                               "set spec.schemaRegistry.url");
  }
  // A source looks its key schema up in a subject.
  const bool by_topic = schema->subject.empty() || schema->subject == "topicRecord";
  if (part.is_key && !part.writes && part.topic.empty() && by_topic && !is_bare && !schema->text.empty()) {
    throw topology::BuildError(at, "its key schema belongs to no one subject, since the source names no topic",
                               "with a topic_pattern, set the key_schema's subject to any one that has this schema");
  }
  serde::FormatOptions options{.registry = access.registry,
                               .subject = fmt::format("{}-{}", part.topic, word),
                               .message = schema->message,
                               .is_key = part.is_key,
                               .may_register = part.writes,
                               .connect_types = part.has_envelope && !part.is_key,
                               .bare = is_bare,
                               .on_broker = access.on_broker};
  if (!schema->text.empty()) options.schema = schema->text;
  if (!is_bare && !schema->subject.empty() && !serde::choose_subject(schema->subject, part.topic, options)) {
    throw topology::BuildError(at, fmt::format("{:?} is no subject's name", schema->subject), serde::kSubjectRemedy);
  }
  try {
    const serde::FormatPtr format = is_class ? for_classes(*schema, options) : traits.make(options);
    return part.is_key && !part.writes ? std::make_shared<const TypedKeys>(format, format_of(part.of_type)) : format;
  } catch (const serde::NoRecordName& error) {
    throw topology::BuildError(at, fmt::format("its {} subject {}", word, error.what()), serde::kNoRecordNameRemedy);
  } catch (const serde::InvalidSchema& error) {
    throw topology::BuildError(at, fmt::format("its {} schema is no {} schema: {}", word, traits.title, error.what()),
                               std::string(traits.schema_remedy));
  }
}

std::shared_ptr<serde::Registry> open_registry(const SchemaRegistry& registry) {
  if (!registry.url.starts_with("http://") && !registry.url.starts_with("https://")) {
    throw std::invalid_argument("SchemaRegistry::url must start with http:// or https://");
  }
  if (registry.url.find('@') != std::string::npos || registry.username.empty() != registry.password.empty()) {
    throw std::invalid_argument("SchemaRegistry takes a login only as both username and password, and not in its url");
  }
  serde::RegistryAccess access{.url = registry.url,
                               .username = registry.username,
                               .password = registry.password,
                               .tls = {registry.ca_pem, registry.certificate_pem, registry.key_pem}};
  if (const std::optional<OAuth>& oauth = registry.oauth) {
    if (oauth->token_url.empty() == oauth->token_file.empty() || !registry.username.empty()) {
      throw std::invalid_argument("SchemaRegistry::oauth takes either a token_url or a token_file, and no username");
    }
    const identity::OAuthClient client{oauth->token_url, oauth->client_id, oauth->client_secret,
                                       oauth->scope,     oauth->audience,  registry.ca_pem};
    serde::use_tokens(
        access,
        oauth->token_url.empty() ? identity::token_file(oauth->token_file) : identity::client_credentials(client),
        oauth->extensions);
  }
  try {
    return std::make_shared<serde::Registry>(access);
  } catch (const http::ClientError& error) {
    throw std::invalid_argument(fmt::format("SchemaRegistry: {}", error.what()));
  }
}

}  // namespace millrace::detail
