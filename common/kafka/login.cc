#include "common/kafka/login.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <utility>
#include <vector>

#include "common/base/guarded.h"
#include "common/identity/aws.h"
#include "common/identity/aws_signature.h"
#include "common/identity/renewing.h"

namespace millrace::kafka {
namespace {

namespace setting = login_setting;

constexpr const char* kServiceName = "sasl.kerberos.service.name";
constexpr std::int16_t kSaslHandshake = 17;

Guarded<AccountTokens::Issue>& account_issuer() {
  static Guarded<AccountTokens::Issue> issuer;
  return issuer;
}

// librdkafka has a thread for each connection, and names a coordinator's host to no other callback.
std::string& this_threads_host() {
  thread_local std::string host;
  return host;
}

std::string value_of(const Config& settings, const char* name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

// Null if the settings name none.
identity::TokenSource account_token(const Config& settings) {
  if (settings.contains(setting::kTokenFile)) return identity::token_file(settings.at(setting::kTokenFile));
  const AccountTokens::Issue issue = *account_issuer().lock();
  if (!settings.contains(setting::kAccount) || !issue) return nullptr;
  return identity::renewing<identity::Token>(
      [issue, account = settings.at(setting::kAccount), audience = value_of(settings, setting::kAudience)] {
        return issue(account, audience);
      });
}

identity::AwsKeySource aws_keys(const Config& settings) {
  const identity::AwsRole role{value_of(settings, setting::kAwsRole), settings.at(setting::kAwsRegion)};
  if (identity::TokenSource token = account_token(settings)) return identity::web_identity(role, std::move(token));
  identity::AwsKeySource keys;
  if (settings.contains(setting::kAwsKeyId)) {
    keys = [fixed = identity::AwsKeys{settings.at(setting::kAwsKeyId), value_of(settings, setting::kSecret),
                                      value_of(settings, setting::kAwsSessionToken)}] { return fixed; };
  } else if (const std::string allowed = value_of(settings, setting::kAwsEnvironment); !allowed.empty()) {
    keys = identity::aws_environment(
        role.region, allowed == "all" ? identity::EnvironmentKeys::kUse : identity::EnvironmentKeys::kIgnore);
  }
  if (!keys) {
    throw std::invalid_argument(
        "AWS_MSK_IAM has no credentials; set spec.kafka.sasl.secretName or aws.roleArn, or give the service account a "
        "role by EKS Pod Identity or IRSA");
  }
  return role.arn.empty() ? keys : identity::assumed_role(role, std::move(keys));
}

identity::TokenSource token_source(const Config& settings) {
  if (settings.contains(setting::kAwsRegion)) {
    return [keys = aws_keys(settings), region = settings.at(setting::kAwsRegion)] {
      const identity::AwsKeys current = keys();
      return identity::msk_token(current, region, wall_clock_ms());
    };
  }
  if (settings.contains(setting::kTokenUrl)) {
    return identity::client_credentials({.token_url = settings.at(setting::kTokenUrl),
                                         .id = value_of(settings, setting::kClientId),
                                         .secret = value_of(settings, setting::kSecret),
                                         .scope = value_of(settings, setting::kScope),
                                         .audience = value_of(settings, setting::kAudience),
                                         .authorities_pem = value_of(settings, setting::kAuthorities)});
  }
  if (identity::TokenSource token = account_token(settings)) return token;
  throw std::invalid_argument(fmt::format("the settings under {}* name no way to log in; give {}, {}, {} or {}",
                                          setting::kPrefix, setting::kTokenUrl, setting::kTokenFile,
                                          setting::kAwsRegion, setting::kPrincipal));
}

}  // namespace

AccountTokens::AccountTokens(Issue issue) { *account_issuer().lock() = std::move(issue); }

AccountTokens::~AccountTokens() { *account_issuer().lock() = nullptr; }

struct Login::Callbacks {
  static void on_token_due(rd_kafka_t* handle, const char* /*config*/, void* client) {
    Login& login = *static_cast<Client*>(client)->login_;
    const std::string failure = login.attempt([&] { login.give_token(handle); });
    if (!failure.empty()) rd_kafka_oauthbearer_set_token_failure(handle, failure.c_str());
  }

  static rd_kafka_resp_err_t on_thread(rd_kafka_t*, rd_kafka_thread_type_t type, const char*, void*) {
    if (type == RD_KAFKA_THREAD_BROKER) identity::isolate_thread_tickets();
    return RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  // A handshake begins each authentication, also a repeated one, and is sent with no lock held.
  static rd_kafka_resp_err_t on_request(rd_kafka_t*, int, const char*, std::int32_t, std::int16_t api_key, std::int16_t,
                                        std::int32_t, std::size_t, void* opaque) {
    if (api_key != kSaslHandshake) return RD_KAFKA_RESP_ERR_NO_ERROR;
    Login& login = *static_cast<Login*>(opaque);
    login.attempt([&] { login.lend_ticket(this_threads_host()); });
    return RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  static rd_kafka_resp_err_t on_new(rd_kafka_t* handle, const rd_kafka_conf_t*, void* login, char*, std::size_t) {
    rd_kafka_interceptor_add_on_thread_start(handle, "login", on_thread, login);
    return rd_kafka_interceptor_add_on_request_sent(handle, "login", on_request, login);
  }
};

std::shared_ptr<Login> Login::shared_by(const Config& config) {
  Config own = config;
  std::erase_if(own, [](const auto& each) { return !each.first.starts_with(setting::kPrefix); });
  if (own.empty()) return nullptr;
  if (const auto service = config.find(kServiceName); service != config.end()) own.insert(*service);

  static Guarded<std::map<Config, std::weak_ptr<Login>>> logins;
  const auto known = logins.lock();
  std::erase_if(*known, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Login>& entry = (*known)[own];
  std::shared_ptr<Login> login = entry.lock();
  if (!login) entry = login = std::make_shared<Login>(std::move(own));
  return login;
}

Login::Login(Config own_settings) : settings_(std::move(own_settings)) {
  if (!settings_.contains(setting::kPrincipal)) {
    tokens_ = token_source(settings_);
    return;
  }
  kerberos_.emplace(identity::KerberosAccount{.principal = settings_.at(setting::kPrincipal),
                                              .keytab = value_of(settings_, setting::kKeytab),
                                              .password = value_of(settings_, setting::kSecret),
                                              .kdcs = value_of(settings_, setting::kKdcs),
                                              .config_files = value_of(settings_, setting::kKerberosFiles)});
}

void Login::attach(rd_kafka_conf_t* conf) {
  if (tokens_) {
    rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, Callbacks::on_token_due);
    rd_kafka_conf_enable_sasl_queue(conf, 1);
    return;
  }
  // Otherwise librdkafka runs kinit, through a shell.
  rd_kafka_conf_set(conf, "sasl.kerberos.min.time.before.relogin", "0", nullptr, 0);
  rd_kafka_conf_set(conf, "sasl.kerberos.principal", settings_.at(setting::kPrincipal).c_str(), nullptr, 0);
  rd_kafka_conf_set_connect_cb(conf, connect);
  rd_kafka_conf_interceptor_add_on_new(conf, "login", Callbacks::on_new, this);
}

ErrorHandle Login::start(rd_kafka_t* handle) const {
  return ErrorHandle(tokens_ ? rd_kafka_sasl_background_callbacks_enable(handle) : nullptr);
}

int Login::connect(int socket, const sockaddr* peer, int peer_size, const char* address, void* /*client*/) {
  const std::string_view host_and_port(address);
  this_threads_host() = host_and_port.substr(0, host_and_port.rfind(':'));
  return ::connect(socket, peer, static_cast<socklen_t>(peer_size)) == 0 || errno == EINPROGRESS ? 0 : errno;
}

std::string Login::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

identity::Token Login::token() const {
  if (!tokens_) throw identity::LoginError("the settings are for Kerberos, and name no source of tokens");
  return tokens_();
}

void Login::lend_ticket(const std::string& host) {
  if (!kerberos_) throw identity::LoginError("the settings name no Kerberos principal");
  const std::string service = value_of(settings_, kServiceName);
  kerberos_->lend_ticket(service.empty() ? "kafka" : service, host);
}

std::string Login::attempt(const std::function<void()>& work) {
  std::string failure;
  try {
    work();
  } catch (const std::exception& error) {
    failure = fmt::format("{}{}", kLoginFailure, error.what());
  }
  const std::scoped_lock lock(mutex_);
  return failure_ = failure;
}

void Login::give_token(rd_kafka_t* handle) const {
  // librdkafka asks again after four fifths of what it is told, and a token in a file may be replaced at any time.
  constexpr Millis kLongestLifeMs = 3'600'000;
  std::vector<const char*> extensions;
  for (const auto& [name, value] : settings_) {
    if (!name.starts_with(setting::kExtensionPrefix)) continue;
    extensions.push_back(&name[setting::kExtensionPrefix.size()]);
    extensions.push_back(value.c_str());
  }
  const identity::Token token = tokens_();
  std::array<char, 256> problem{};
  if (rd_kafka_oauthbearer_set_token(
          handle, token.value.c_str(), std::min(token.expires_at_ms, wall_clock_ms() + kLongestLifeMs), "millrace",
          extensions.data(), extensions.size(), problem.data(), problem.size()) != RD_KAFKA_RESP_ERR_NO_ERROR) {
    throw identity::LoginError(problem.data());
  }
}

}  // namespace millrace::kafka
