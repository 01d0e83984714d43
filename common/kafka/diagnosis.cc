#include "common/kafka/diagnosis.h"

#include <fmt/format.h>

#include <array>
#include <string_view>

namespace millrace::kafka {
namespace {

struct Symptom {
  std::string_view words;  // In what librdkafka or OpenSSL said of the connection.
  const char* reason;
  std::string_view explanation;
};

constexpr std::string_view kClientCertificate =
    "the broker wants a client certificate that it trusts; check tls.crt and tls.key, or user.crt and user.key";

// The first that fits.
constexpr auto kSymptoms = std::to_array<Symptom>({
    {"Unsupported SASL mechanism", "AuthenticationFailed",
     "the listener does not offer this SASL mechanism; change spec.kafka.sasl.mechanism"},
    {"SASL authentication error", "AuthenticationFailed",
     "the broker refused the user name or password; check the SASL credentials"},
    {"mechanism handshake failed", "AuthenticationFailed",
     "the listener does not take SASL; check its port, or remove spec.kafka.sasl"},
    {"certificate verify failed", "TlsFailed",
     "the broker's certificate is not trusted, has expired or is for another host; check ca.crt and the address"},
    {"alert bad certificate", "TlsFailed", kClientCertificate},
    {"alert certificate", "TlsFailed", kClientCertificate},
    {"alert unknown ca", "TlsFailed", kClientCertificate},
});

std::string_view denied_resource(ErrorCode code) {
  switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
      return "topic";
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
      return "group";
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
      return "transactional id";
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
      return "cluster";
    default:
      return "";
  }
}

}  // namespace

std::optional<Diagnosis> diagnose(const Error& error) {
  if (const std::string_view resource = denied_resource(error.code()); !resource.empty()) {
    return Diagnosis{"NotAuthorized", fmt::format("an ACL on the {} is missing; grant those in docs/security.md ({})",
                                                  resource, error.what())};
  }
  const std::string_view said = error.what();
  for (const Symptom& symptom : kSymptoms) {
    if (said.find(symptom.words) == std::string_view::npos) continue;
    return Diagnosis{symptom.reason, fmt::format("{} ({})", symptom.explanation, said)};
  }
  return std::nullopt;
}

}  // namespace millrace::kafka
