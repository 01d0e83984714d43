#include "worker/serde/registry/client.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "common/base/text.h"
#include "worker/serde/base/attribute.h"
#include "worker/serde/base/format.h"
#include "worker/value/json.h"

namespace millrace::serde {
namespace {

using expr::Kind;
using expr::Value;

// Half of a transaction's time, since a stream thread waits for the answer.
constexpr Millis kTimeoutMs = 5000;
constexpr std::size_t kMaxMessageBytes = 500;
constexpr const char* kContentType = "application/vnd.schemaregistry.v1+json";

// Null if it is no JSON.
Value parsed(const std::string& body) {
  try {
    return Value::json(body).resolved();
  } catch (const expr::ValueError&) {
    return {};
  }
}

// No such subject, version or schema. A proxy, or a wrong path in the URL, gives a 404 without these codes.
bool says_not_found(const http::ClientResponse& response) {
  const Value code = attribute(parsed(response.body), "error_code");
  return response.status == 404 && code.is(Kind::kInt) && code.as_int() >= 40401 && code.as_int() <= 40403;
}

std::string path_of(std::string_view subject) { return "/subjects/" + http::url_escape(subject); }

std::string body_with(const SchemaType& type, const std::string& text) {
  std::string body = R"({"schema":)";
  expr::append_json_string(body, text);
  if (!type.is_default) body += fmt::format(R"(,"schemaType":"{}")", type.name);
  return body + '}';
}

}  // namespace

RegistryClient::RegistryClient(const RegistryAccess& access)
    : url_(access.url.substr(0, access.url.find_last_not_of('/') + 1)), http_(access.tls) {
  if (!access.username.empty()) authorization_ = "Basic " + absl::Base64Escape(access.username + ":" + access.password);
}

std::optional<SchemaText> RegistryClient::schema(const SchemaType& type, std::int32_t id) {
  const std::optional<Value> answer = ask(fmt::format("/schemas/ids/{}", id));
  if (!answer) return std::nullopt;
  return schema_in(type, *answer);
}

std::optional<RegistryClient::Version> RegistryClient::latest(const SchemaType& type, const std::string& subject) {
  const std::optional<Value> answer = ask(path_of(subject) + "/versions/latest");
  if (!answer) return std::nullopt;
  return Version{id_in(*answer), schema_in(type, *answer)};
}

std::optional<std::int32_t> RegistryClient::look_up(const SchemaType& type, const std::string& subject,
                                                    const std::string& text) {
  const std::optional<Value> answer = ask(path_of(subject), body_with(type, text));
  return answer ? std::optional(id_in(*answer)) : std::nullopt;
}

std::int32_t RegistryClient::add(const SchemaType& type, const std::string& subject, const std::string& text) {
  return id_in(ask(path_of(subject) + "/versions", body_with(type, text)).value_or(Value()));
}

std::optional<Value> RegistryClient::ask(const std::string& path, std::string body) {
  http::ClientRequest request{.url = url_ + path,
                              .headers = {{"Accept", fmt::format("{}, application/json", kContentType)}},
                              .content_type = kContentType,
                              .timeout_ms = kTimeoutMs};
  if (!authorization_.empty()) request.headers.emplace_back("Authorization", authorization_);
  if (!body.empty()) {
    request.method = "POST";
    request.body = std::move(body);
  }
  http::ClientResponse response;
  try {
    response = http_.send(request);
  } catch (const http::ClientError& error) {
    if (std::string_view(error.what()).find("handshake") != std::string_view::npos) {
      throw RegistryError("TlsFailed", fmt::format("the schema registry at {}; check the ca.crt and the client "
                                                   "certificate in its Secret, and that the URL has its host's name",
                                                   error.what()));
    }
    throw RegistryError("RegistryUnreachable", fmt::format("the schema registry does not answer ({}); check it, "
                                                           "spec.schemaRegistry.url, and whether it needs TLS",
                                                           error.what()));
  }
  if (response.status == 200) return parsed(response.body);
  if (says_not_found(response)) return std::nullopt;
  throw error_for(path, response);
}

RegistryError RegistryClient::error_for(const std::string& path, const http::ClientResponse& response) const {
  if (response.status == 401) {
    return {"AuthenticationFailed",
            fmt::format(
                "the schema registry at {} {}; check username and password in the Secret of "
                "spec.schemaRegistry.secretName, or MILLRACE_SCHEMA_REGISTRY_USERNAME and _PASSWORD",
                url_, authorization_.empty() ? "needs a user name and password" : "refuses the user name or password")};
  }
  const Value message = attribute(parsed(response.body), "message");
  const std::string said = fmt::format(
      "the schema registry at {} answers {} for {}{}", url_, response.status, path,
      message.is(Kind::kString) ? " (" + spec::printable(message.text().substr(0, kMaxMessageBytes)) + ")" : "");
  if (response.status == 403) return {"NotAuthorized", said + "; give its user access"};
  if (response.status == 409 || response.status == 422) {
    return {"SchemaRejected", said + "; change the manifest's schema, or the subject's compatibility or mode"};
  }
  return {"RegistryUnreachable", said + "; check it and spec.schemaRegistry.url"};
}

RegistryError RegistryClient::strange_answer() const {
  return {"RegistryUnreachable",
          fmt::format("{} does not answer as a schema registry does; check spec.schemaRegistry.url", url_)};
}

std::int32_t RegistryClient::id_in(const Value& answer) const {
  const Value id = attribute(answer, "id");
  if (!id.is(Kind::kInt) || !std::in_range<std::int32_t>(id.as_int())) throw strange_answer();
  return static_cast<std::int32_t>(id.as_int());
}

std::string RegistryClient::text_in(const SchemaType& type, const Value& answer) const {
  const Value text = attribute(answer, "schema");
  if (!text.is(Kind::kString)) throw strange_answer();
  if (const Value named = attribute(answer, "schemaType"); named.is(Kind::kString)) {
    if (named.text() != type.name) throw InvalidSchema("its type is " + expr::describe(named));
  } else if (!type.is_default) {
    throw InvalidSchema("it is of the registry's default type");
  }
  return std::string(text.text());
}

SchemaText RegistryClient::schema_in(const SchemaType& type, const Value& answer) {
  std::string text = text_in(type, answer);
  References references;
  fetch_references(type, answer, references);
  return {std::move(text), std::move(references.schemas)};
}

void RegistryClient::fetch_references(const SchemaType& type, const Value& answer, References& references) {
  const Value listed = attribute(answer, "references");
  if (!listed.is(Kind::kList)) return;
  for (const Value& item : listed.items()) {
    const Value subject = attribute(item.resolved(), "subject");
    const Value version = attribute(item.resolved(), "version");
    if (!subject.is(Kind::kString) || !version.is(Kind::kInt)) throw strange_answer();
    const std::string path = fmt::format("{}/versions/{}", path_of(subject.text()), version.as_int());
    if (!references.paths.insert(path).second) continue;
    if (references.paths.size() > kMaxSchemaReferences || references.bytes > kMaxSchemaBytes) {
      throw InvalidSchema(
          fmt::format("it refers to over {} schemas or {} bytes", kMaxSchemaReferences, kMaxSchemaBytes));
    }
    // Old records still need a version that has been deleted.
    const std::optional<Value> referred = ask(path + "?deleted=true");
    if (!referred) {
      throw RegistryError("SchemaMissing",
                          fmt::format("a schema refers to {}, which the schema registry lacks; restore it", path));
    }
    std::string text = text_in(type, *referred);
    references.bytes += text.size();
    fetch_references(type, *referred, references);
    const Value name = attribute(item.resolved(), "name");
    references.schemas.push_back({std::string(name.is(Kind::kString) ? name.text() : ""), std::move(text)});
  }
}

}  // namespace millrace::serde
