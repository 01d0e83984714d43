#include "common/kafka/wire/socket.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <vector>

#include "common/base/authorities.h"

namespace millrace::kafka::wire {
namespace {

constexpr const char* kClosed = "the broker closed the connection";

[[noreturn]] void fail_with(int error) { throw ConnectionError(std::generic_category().message(error)); }

// All that OpenSSL has noted on this thread.
std::string tls_errors() {
  std::string said;
  while (const unsigned long error = ERR_get_error()) {
    const char* reason = ERR_reason_error_string(error);
    if (reason != nullptr) said += (said.empty() ? "" : ": ") + std::string(reason);
  }
  return said;
}

void require_usable(bool usable, std::string_view what) {
  if (!usable) throw std::invalid_argument(fmt::format("{} cannot be used ({}); correct it", what, tls_errors()));
}

std::shared_ptr<BIO> reader_of(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

// OpenSSL would otherwise ask the terminal.
int no_password(char* /*into*/, int /*size*/, int /*writing*/, void* /*unused*/) { return 0; }

std::vector<std::shared_ptr<X509>> certificates_in(const std::string& pem, std::string_view what) {
  std::vector<std::shared_ptr<X509>> certificates;
  const auto in = reader_of(pem);
  while (X509* next = PEM_read_bio_X509(in.get(), nullptr, no_password, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  require_usable(!certificates.empty(), what);
  ERR_clear_error();  // The end of the text is one.
  return certificates;
}

void trust(SSL_CTX* context, const TlsSettings& settings) {
  constexpr std::string_view kWhat = "a certificate authority";
  std::string path = settings.authorities_path;
  if (!settings.authorities_pem.empty()) {
    for (const auto& authority : certificates_in(settings.authorities_pem, kWhat)) {
      require_usable(X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) == 1, kWhat);
    }
  } else if (path.empty()) {
    path = system_authorities_file();
  }
  if (path.empty()) return;
  const auto load = std::filesystem::is_directory(path) ? SSL_CTX_load_verify_dir : SSL_CTX_load_verify_file;
  require_usable(load(context, path.c_str()) == 1, kWhat);
}

void identify(SSL_CTX* context, const TlsSettings& settings) {
  constexpr std::string_view kWhat = "the client's certificate";
  const auto chain = certificates_in(settings.certificate_pem, kWhat);
  require_usable(SSL_CTX_use_certificate(context, chain.front().get()) == 1, kWhat);
  for (const auto& issuer : std::span(chain).subspan(1)) {
    require_usable(SSL_CTX_add1_chain_cert(context, issuer.get()) == 1, kWhat);
  }
  const std::shared_ptr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(reader_of(settings.key_pem).get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  require_usable(key && SSL_CTX_use_PrivateKey(context, key.get()) == 1 && SSL_CTX_check_private_key(context) == 1,
                 "the client's key");
}

void set_option(int socket, int level, int name, int value) {
  if (value != 0 && ::setsockopt(socket, level, name, &value, sizeof value) != 0) fail_with(errno);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

PollWakeup::PollWakeup() : descriptor_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor() < 0) throw std::system_error(errno, std::generic_category(), "could not open an eventfd");
}

void PollWakeup::signal() const { ::eventfd_write(descriptor(), 1); }

void PollWakeup::clear() const {
  eventfd_t signals = 0;
  ::eventfd_read(descriptor(), &signals);
}

TlsContext::TlsContext(const TlsSettings& settings) : context_(SSL_CTX_new(TLS_client_method()), SSL_CTX_free) {
  SSL_CTX* context = context_.get();
  require_usable(context != nullptr, "OpenSSL's configuration");
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  // Each message has its length, so a cut shows without TLS's help.
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_read_ahead(context, 1);
  trust(context, settings);
  if (!settings.certificate_pem.empty()) identify(context, settings);
}

void Socket::FreeTls::operator()(ssl_st* tls) const { SSL_free(tls); }

Socket::Socket(const addrinfo& peer, const ConnectionSettings& settings)
    : descriptor_(::socket(peer.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP)) {
  if (descriptor() < 0) fail_with(errno);
  set_option(descriptor(), IPPROTO_TCP, TCP_NODELAY, settings.no_delay ? 1 : 0);
  set_option(descriptor(), SOL_SOCKET, SO_KEEPALIVE, settings.keepalive ? 1 : 0);
  set_option(descriptor(), SOL_SOCKET, SO_SNDBUF, settings.send_buffer_bytes);
  set_option(descriptor(), SOL_SOCKET, SO_RCVBUF, settings.receive_buffer_bytes);
  if (::connect(descriptor(), peer.ai_addr, peer.ai_addrlen) != 0 && errno != EINPROGRESS) fail_with(errno);
  waits_to_write_ = true;
}

void Socket::require_connected() const {
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(descriptor(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  if (error != 0) fail_with(error);
}

void Socket::begin_tls(const TlsContext& context, const std::string& host) {
  tls_.reset(SSL_new(context.context_.get()));
  if (!tls_ || SSL_set_fd(tls_.get(), descriptor()) != 1) throw ConnectionError(tls_errors());
  X509_VERIFY_PARAM* checks = SSL_get0_param(tls_.get());
  if (X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) == 1) return;
  // Certificates and SNI leave out the final dot of an absolute name. An empty name would turn the check off.
  std::string name = host.ends_with('.') ? host.substr(0, host.size() - 1) : host;
  if (name.empty() || X509_VERIFY_PARAM_set1_host(checks, name.data(), name.size()) != 1 ||
      SSL_ctrl(tls_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data()) != 1) {
    throw ConnectionError("no certificate can have this host name");
  }
}

bool Socket::shake_hands() {
  ERR_clear_error();
  const int result = SSL_connect(tls_.get());
  if (result != 1) require_tls_waits(result);
  return result == 1;
}

std::size_t Socket::read(std::span<char> into) {
  if (!tls_) return plain_result(::recv(descriptor(), into.data(), into.size(), 0), false);
  ERR_clear_error();
  std::size_t bytes = 0;
  if (SSL_read_ex(tls_.get(), into.data(), into.size(), &bytes) != 1) require_tls_waits(0);
  return bytes;
}

std::size_t Socket::write(std::span<const std::string_view> pieces) {
  if (tls_) {
    ERR_clear_error();
    std::size_t bytes = 0;
    if (SSL_write_ex(tls_.get(), pieces.front().data(), pieces.front().size(), &bytes) != 1) require_tls_waits(0);
    return bytes;
  }
  std::array<iovec, 64> parts{};
  const std::size_t count = std::min(pieces.size(), parts.size());
  for (std::size_t i = 0; i < count; ++i) parts[i] = {const_cast<char*>(pieces[i].data()), pieces[i].size()};
  return plain_result(::writev(descriptor(), parts.data(), static_cast<int>(count)), true);
}

std::size_t Socket::plain_result(std::ptrdiff_t result, bool writing) {
  if (result > 0) return static_cast<std::size_t>(result);
  if (result == 0) throw ConnectionError(kClosed);
  if (errno != EAGAIN && errno != EINTR) fail_with(errno);
  waits_to_write_ = writing;
  return 0;
}

void Socket::require_tls_waits(int result) {
  const int system_error = errno;
  const int error = SSL_get_error(tls_.get(), result);
  waits_to_write_ = error == SSL_ERROR_WANT_WRITE;
  if (waits_to_write_ || error == SSL_ERROR_WANT_READ) return;
  if (error == SSL_ERROR_SYSCALL && system_error != 0) fail_with(system_error);
  if (error != SSL_ERROR_SSL) throw ConnectionError(kClosed);
  std::string said = "TLS failed: " + tls_errors();
  if (const long verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK) {
    said += fmt::format(" ({})", X509_verify_cert_error_string(verdict));
  }
  throw ConnectionError(said);
}

}  // namespace millrace::kafka::wire
