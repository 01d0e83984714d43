#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "common/http/client.h"
#include "worker/serde/avro/schema.h"
#include "worker/value/value.h"

namespace millrace::serde::avro {

// The registry cannot give what is needed, for now. It is no fault of the record, so `onError` must not take it.
class RegistryProblem : public std::runtime_error {
 public:
  RegistryProblem(std::string reason, const std::string& message)
      : std::runtime_error(message), reason(std::move(reason)) {}

  // RegistryUnreachable, AuthenticationFailed, NotAuthorized, TlsFailed, SchemaMissing or SchemaRejected.
  std::string reason;
  // Set by Registry, and valid while that lives. It makes the same request, and throws as long as the problem lasts.
  std::function<void()> ask_again;
};

struct RegistryAccess {
  std::string url;
  std::string username;  // Empty for no authentication.
  std::string password;
  http::ClientTls tls;
};

struct RegisteredSchema {
  std::int32_t id = 0;
  std::shared_ptr<const Schema> schema;
};

// The calls of Confluent's REST API, with no memory. Threads may share it. All throw RegistryProblem, and give nothing
// only when the registry itself says that it has no such thing. Those that return a schema also throw InvalidSchema.
class RegistryClient {
 public:
  // Throws http::ClientError for unusable certificates.
  explicit RegistryClient(const RegistryAccess& access);

  std::shared_ptr<const Schema> schema(std::int32_t id);
  std::optional<RegisteredSchema> latest(const std::string& subject);
  std::optional<std::int32_t> look_up(const std::string& subject, const std::string& json);
  std::int32_t add(const std::string& subject, const std::string& json);

 private:
  struct References {
    std::set<std::string> paths;
    std::vector<std::string> texts;
    std::size_t bytes = 0;
  };

  std::optional<expr::Value> ask(const std::string& path, const std::string* schema = nullptr);
  [[nodiscard]] RegistryProblem problem(const std::string& path, const http::ClientResponse& response) const;
  [[nodiscard]] RegistryProblem strange_answer() const;
  [[nodiscard]] std::int32_t id_in(const expr::Value& answer) const;
  [[nodiscard]] std::string text_in(const expr::Value& answer) const;
  std::shared_ptr<const Schema> schema_in(const expr::Value& answer);
  void fetch_references(const expr::Value& answer, References& references);

  std::string url_;
  std::string authorization_;
  http::Client http_;
};

}  // namespace millrace::serde::avro
