#pragma once

#include <librdkafka/rdkafka.h>
#include <sys/socket.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "common/identity/kerberos.h"
#include "common/identity/token.h"
#include "common/kafka/client.h"
#include "common/kafka/types.h"

namespace millrace::kafka {

// Settings of our own, which travel in a client's Config and never reach librdkafka. docs/identity.md describes them.
namespace login_setting {
inline constexpr std::string_view kPrefix = "sasl.millrace.";
inline constexpr const char* kTokenUrl = "sasl.millrace.token.url";
inline constexpr const char* kTokenFile = "sasl.millrace.token.file";
inline constexpr const char* kAccount = "sasl.millrace.token.account";  // For AccountTokens.
inline constexpr const char* kClientId = "sasl.millrace.client.id";
inline constexpr const char* kSecret = "sasl.millrace.secret";  // A client's secret, AWS's secret key, or a password.
inline constexpr const char* kScope = "sasl.millrace.scope";
inline constexpr const char* kAudience = "sasl.millrace.audience";
inline constexpr const char* kAuthorities = "sasl.millrace.ca.pem";
inline constexpr std::string_view kExtensionPrefix = "sasl.millrace.extension.";
inline constexpr const char* kAwsRegion = "sasl.millrace.aws.region";
inline constexpr const char* kAwsRole = "sasl.millrace.aws.role.arn";
inline constexpr const char* kAwsKeyId = "sasl.millrace.aws.key.id";
inline constexpr const char* kAwsSessionToken = "sasl.millrace.aws.session.token";
inline constexpr const char* kAwsEnvironment = "sasl.millrace.aws.environment";  // "all", or "roles" for no fixed keys.
inline constexpr const char* kPrincipal = "sasl.millrace.kerberos.principal";
inline constexpr const char* kKeytab = "sasl.millrace.kerberos.keytab";
inline constexpr const char* kKdcs = "sasl.millrace.kerberos.kdc";
inline constexpr const char* kKerberosFiles = "sasl.millrace.kerberos.config";
}  // namespace login_setting

// Begins the message of a failure to get a token or a ticket.
inline constexpr std::string_view kLoginFailure = "no credential: ";

// While it exists, clients may log in as Kubernetes service accounts. It must outlive them. There may be one at a time.
class AccountTokens {
 public:
  // Works as an identity::TokenSource does. `account` is NAMESPACE/NAME.
  using Issue = std::function<identity::Token(const std::string& account, const std::string& audience)>;

  explicit AccountTokens(Issue issue);
  ~AccountTokens();
  AccountTokens(const AccountTokens&) = delete;
  AccountTokens& operator=(const AccountTokens&) = delete;
};

// Gets and renews the tokens or tickets of clients, on their own threads, so that one that nobody polls stays logged
// in.
class Login {
 public:
  // The one that all clients with the same credentials share. Null if librdkafka can log in by itself. Throws
  // std::invalid_argument.
  static std::shared_ptr<Login> shared_by(const Config& config);

  explicit Login(Config own_settings);

  // For a client whose opaque is a Client that has this login: before it is made, and after.
  void attach(rd_kafka_conf_t* conf);
  [[nodiscard]] ErrorHandle start(rd_kafka_t* handle) const;

  // A connect callback. Another that takes its place must call it.
  static int connect(int socket, const sockaddr* peer, int peer_size, const char* address, void* client);

  // Why the last attempt gave no token or ticket. Empty if it gave one.
  [[nodiscard]] std::string failure() const;

  // These are for a client that logs in by itself. They may block, and throw identity::LoginError.
  [[nodiscard]] identity::Token token() const;
  void lend_ticket(const std::string& host);  // To the calling thread.

 private:
  struct Callbacks;

  // Returns the failure. Nothing may be thrown through librdkafka.
  std::string attempt(const std::function<void()>& work);
  void give_token(rd_kafka_t* handle) const;

  const Config settings_;
  identity::TokenSource tokens_;
  std::optional<identity::KerberosLogin> kerberos_;
  mutable std::mutex mutex_;
  std::string failure_;  // Guarded by mutex_.
};

}  // namespace millrace::kafka
