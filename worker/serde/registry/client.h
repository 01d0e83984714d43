#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/http/client.h"
#include "worker/serde/registry/error.h"
#include "worker/serde/registry/schema_type.h"
#include "worker/value/value.h"

namespace millrace::serde {

struct RegistryAccess {
  std::string url;
  std::string username;  // Empty for no authentication.
  std::string password;
  http::ClientTls tls;
};

// The calls of Confluent's REST API, with no cache. Threads may share it. All throw RegistryError, and give nothing
// only when the registry itself says that it has no such thing. Those that return a schema throw InvalidSchema if it is
// of another type than `type`, or if its references break a limit.
class RegistryClient {
 public:
  struct Version {
    std::int32_t id = 0;
    SchemaText schema;
  };

  // Throws http::ClientError for unusable certificates.
  explicit RegistryClient(const RegistryAccess& access);

  std::optional<SchemaText> schema(const SchemaType& type, std::int32_t id);
  std::optional<Version> latest(const SchemaType& type, const std::string& subject);
  // These give the id of `text` as a version of the subject. The second registers it.
  std::optional<std::int32_t> look_up(const SchemaType& type, const std::string& subject, const std::string& text);
  std::int32_t add(const SchemaType& type, const std::string& subject, const std::string& text);

 private:
  struct References {
    std::set<std::string> paths;
    std::vector<SchemaReference> schemas;
    std::size_t bytes = 0;
  };

  // A GET, or a POST if there is a body.
  std::optional<expr::Value> ask(const std::string& path, std::string body = {});
  [[nodiscard]] RegistryError error_for(const std::string& path, const http::ClientResponse& response) const;
  [[nodiscard]] RegistryError strange_answer() const;
  [[nodiscard]] std::int32_t id_in(const expr::Value& answer) const;
  [[nodiscard]] std::string text_in(const SchemaType& type, const expr::Value& answer) const;
  SchemaText schema_in(const SchemaType& type, const expr::Value& answer);
  void fetch_references(const SchemaType& type, const expr::Value& answer, References& references);

  std::string url_;
  std::string authorization_;
  http::Client http_;
};

}  // namespace millrace::serde
