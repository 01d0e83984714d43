#include "common/kafka/wire/sasl.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <sasl/sasl.h>

#include <array>
#include <cstddef>
#include <utility>

#include "common/base/text.h"
#include "common/identity/kerberos.h"
#include "common/kafka/login.h"
#include "common/kafka/wire/socket.h"

namespace millrace::kafka::wire {
namespace {

constexpr std::size_t kMaxMessageBytes = 500;

[[noreturn]] void fail(std::string_view why) {
  throw ConnectionError(fmt::format("SASL authentication error: {}", why));
}

const unsigned char* octets(std::string_view bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }
unsigned char* writable(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

// RFC 4616.
class Plain final : public SaslExchange {
 public:
  explicit Plain(const SaslSettings& settings) : settings_(settings) {}

  std::string first_message() override { return '\0' + settings_.username + '\0' + settings_.password; }
  std::optional<std::string> answer(std::string_view /*challenge*/) override { return std::nullopt; }

 private:
  const SaslSettings& settings_;
};

// Kafka takes names and passwords as they are, without SASLprep.
class Scram final : public SaslExchange {
 public:
  Scram(const SaslSettings& settings, std::string nonce)
      : password_(settings.password),
        digest_(settings.mechanism == "SCRAM-SHA-256" ? EVP_sha256() : EVP_sha512()),
        nonce_(std::move(nonce)),
        first_(fmt::format("n={},r={}", absl::StrReplaceAll(settings.username, {{"=", "=3D"}, {",", "=2C"}}), nonce_)) {
  }

  std::string first_message() override { return "n,," + first_; }

  std::optional<std::string> answer(std::string_view challenge) override {
    if (expected_signature_.empty()) return prove(challenge);
    const std::string signature = decoded(attribute(challenge, 'v'));
    if (signature.size() != size() || CRYPTO_memcmp(signature.data(), expected_signature_.data(), size()) != 0) {
      fail("the broker could not show that it knows the password");
    }
    return std::nullopt;
  }

 private:
  // Fewer would make the proof cheap to crack, and more would keep a thread busy.
  static constexpr int kLeastIterations = 4096;
  static constexpr int kMostIterations = 1'000'000;

  static std::string_view attribute(std::string_view message, char name) {
    for (const std::string_view each : absl::StrSplit(message, ',')) {
      if (each.size() >= 2 && each[0] == name && each[1] == '=') return each.substr(2);
    }
    fail(fmt::format("the broker's SCRAM message has no attribute {}", name));
  }

  static std::string decoded(std::string_view base64) {
    std::string bytes;
    if (!absl::Base64Unescape(base64, &bytes)) fail("the broker's SCRAM message is not in base64");
    return bytes;
  }

  std::string prove(std::string_view challenge) {
    const std::string_view nonce = attribute(challenge, 'r');
    if (!nonce.starts_with(nonce_)) fail("the broker answered with another nonce");
    int iterations = 0;
    if (!absl::SimpleAtoi(attribute(challenge, 'i'), &iterations) || iterations < kLeastIterations ||
        iterations > kMostIterations) {
      fail(fmt::format("the broker must ask for {} to {} SCRAM iterations", kLeastIterations, kMostIterations));
    }
    const std::string salted = salted_password(decoded(attribute(challenge, 's')), iterations);
    const std::string last = fmt::format("c=biws,r={}", nonce);
    const std::string transcript = fmt::format("{},{},{}", first_, challenge, last);
    std::string proof = hmac(salted, "Client Key");
    const std::string signature = hmac(hash(proof), transcript);
    for (std::size_t i = 0; i < proof.size(); ++i) proof[i] = static_cast<char>(proof[i] ^ signature[i]);
    expected_signature_ = hmac(hmac(salted, "Server Key"), transcript);
    return fmt::format("{},p={}", last, absl::Base64Escape(proof));
  }

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(EVP_MD_get_size(digest_)); }

  static void require_computed(bool computed) {
    if (!computed) throw ConnectionError("OpenSSL could not compute a digest for SCRAM");
  }

  [[nodiscard]] std::string salted_password(std::string_view salt, int iterations) const {
    std::string out(size(), '\0');
    require_computed(PKCS5_PBKDF2_HMAC(password_.data(), static_cast<int>(password_.size()), octets(salt),
                                       static_cast<int>(salt.size()), iterations, digest_, static_cast<int>(size()),
                                       writable(out)) == 1);
    return out;
  }

  [[nodiscard]] std::string hmac(std::string_view key, std::string_view text) const {
    std::string out(size(), '\0');
    require_computed(HMAC(digest_, key.data(), static_cast<int>(key.size()), octets(text), text.size(), writable(out),
                          nullptr) != nullptr);
    return out;
  }

  [[nodiscard]] std::string hash(std::string_view text) const {
    std::string out(size(), '\0');
    require_computed(EVP_Digest(text.data(), text.size(), writable(out), nullptr, digest_, nullptr) == 1);
    return out;
  }

  std::string password_;
  const EVP_MD* digest_;
  std::string nonce_;
  std::string first_;
  std::string expected_signature_;
};

// RFC 7628. MSK's IAM tokens go this way too.
class OAuthBearer final : public SaslExchange {
 public:
  OAuthBearer(const SaslSettings& settings, const Login& login) : settings_(settings), login_(login) {}

  std::string first_message() override {
    std::string message = fmt::format("n,,\1auth=Bearer {}\1", login_.token().value);
    for (const auto& [name, value] : settings_.extensions) message += fmt::format("{}={}\1", name, value);
    return message + '\1';
  }

  std::optional<std::string> answer(std::string_view challenge) override {
    if (challenge.empty()) return std::nullopt;
    throw ConnectionError("OAUTHBEARER authentication failed: " +
                          spec::printable(challenge.substr(0, kMaxMessageBytes)));
  }

 private:
  const SaslSettings& settings_;
  const Login& login_;
};

// RFC 4752, by Cyrus SASL, with no security layer.
class Gssapi final : public SaslExchange {
 public:
  Gssapi(const SaslSettings& settings, Login& login, const std::string& host) {
    identity::register_gssapi_plugin();
    identity::isolate_thread_tickets();
    login.lend_ticket(host);
    sasl_conn_t* made = nullptr;
    const int result =
        sasl_client_new(settings.kerberos_service.c_str(), host.c_str(), nullptr, nullptr, callbacks_.data(), 0, &made);
    connection_.reset(made);
    check(result);
  }

  std::string first_message() override {
    const char* message = nullptr;
    unsigned size = 0;
    check(sasl_client_start(connection_.get(), "GSSAPI", nullptr, &message, &size, nullptr));
    return size == 0 ? std::string() : std::string(message, size);
  }

  std::optional<std::string> answer(std::string_view challenge) override {
    if (done_) return std::nullopt;
    const char* message = nullptr;
    unsigned size = 0;
    const int result = sasl_client_step(connection_.get(), challenge.data(), static_cast<unsigned>(challenge.size()),
                                        nullptr, &message, &size);
    check(result);
    done_ = result == SASL_OK;
    return size == 0 ? std::string() : std::string(message, size);
  }

 private:
  struct Dispose {
    void operator()(sasl_conn_t* connection) const { sasl_dispose(&connection); }
  };

  // It acts as the ticket's principal, and as no other.
  static int no_other_user(void* /*context*/, int /*id*/, const char** name, unsigned* size) {
    *name = "";
    if (size != nullptr) *size = 0;
    return SASL_OK;
  }

  // The library would write to syslog. What matters comes back as an error too.
  static int no_log(void* /*context*/, int /*level*/, const char* /*text*/) { return SASL_OK; }

  // The library keeps all its callbacks under one type.
  static sasl_callback_t callback(unsigned long id, auto* function) {
    return {id, reinterpret_cast<decltype(sasl_callback_t::proc)>(reinterpret_cast<void (*)()>(function)), nullptr};
  }

  void check(int result) const {
    if (result == SASL_OK || result == SASL_CONTINUE) return;
    const char* said = connection_ ? sasl_errdetail(connection_.get()) : sasl_errstring(result, nullptr, nullptr);
    throw ConnectionError("SASL mechanism GSSAPI failed: " + spec::printable(said));
  }

  std::array<sasl_callback_t, 3> callbacks_{callback(SASL_CB_USER, no_other_user), callback(SASL_CB_LOG, no_log),
                                            sasl_callback_t{SASL_CB_LIST_END, nullptr, nullptr}};
  std::unique_ptr<sasl_conn_t, Dispose> connection_;
  bool done_ = false;
};

std::string random_nonce() {
  std::string bytes(24, '\0');
  if (RAND_bytes(writable(bytes), static_cast<int>(bytes.size())) != 1) {
    throw ConnectionError("OpenSSL has no random bytes for SCRAM");
  }
  return absl::BytesToHexString(bytes);
}

}  // namespace

std::unique_ptr<SaslExchange> begin_scram(const SaslSettings& settings, std::string nonce) {
  return std::make_unique<Scram>(settings, std::move(nonce));
}

std::unique_ptr<SaslExchange> begin_sasl(const SaslSettings& settings, Login* login, const std::string& host) {
  const std::string& mechanism = settings.mechanism;
  if (mechanism == "PLAIN") return std::make_unique<Plain>(settings);
  if (mechanism == "SCRAM-SHA-256" || mechanism == "SCRAM-SHA-512") return begin_scram(settings, random_nonce());
  if (mechanism == "OAUTHBEARER" && login != nullptr) return std::make_unique<OAuthBearer>(settings, *login);
  if (mechanism == "GSSAPI" && login != nullptr) return std::make_unique<Gssapi>(settings, *login, host);
  throw ConnectionError("Unsupported SASL mechanism for the built-in client: " + spec::printable(mechanism));
}

}  // namespace millrace::kafka::wire
