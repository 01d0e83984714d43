#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "common/kafka/wire/settings.h"

struct addrinfo;
struct ssl_ctx_st;
struct ssl_st;

namespace millrace::kafka::wire {

// A connection has failed, or was refused. The message holds no secret. It keeps the words of OpenSSL, SASL or the
// broker, by which `diagnose` knows the cause.
class ConnectionError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

// Wakes a thread from `poll`. Any thread may signal it.
class PollWakeup {
 public:
  PollWakeup();
  void signal() const;
  void clear() const;
  [[nodiscard]] int descriptor() const { return descriptor_.number(); }

 private:
  Descriptor descriptor_;
};

// Whom a client trusts, and who it says that it is. Threads may share one.
class TlsContext {
 public:
  // Throws std::invalid_argument.
  explicit TlsContext(const TlsSettings& settings);

 private:
  friend class Socket;
  std::shared_ptr<ssl_ctx_st> context_;
};

// A TCP connection, with or without TLS, that never blocks. Its calls throw ConnectionError, also once the peer has
// closed it. The calling thread must block SIGPIPE.
class Socket {
 public:
  // Begins to connect. Once it is writable, `require_connected` tells how that went.
  Socket(const addrinfo& peer, const ConnectionSettings& settings);
  void require_connected() const;

  // The peer must show a certificate for `host`. Call `shake_hands` until it returns true.
  void begin_tls(const TlsContext& context, const std::string& host);
  bool shake_hands();

  // These return how many bytes they moved: 0 if they would have to wait.
  std::size_t read(std::span<char> into);
  std::size_t write(std::span<const std::string_view> pieces);

  [[nodiscard]] int descriptor() const { return descriptor_.number(); }
  // Whether the last call that had to wait needs room to write. TLS may have to write in order to read.
  [[nodiscard]] bool waits_to_write() const { return waits_to_write_; }

 private:
  struct FreeTls {
    void operator()(ssl_st* tls) const;
  };

  std::size_t plain_result(std::ptrdiff_t result, bool writing);
  void require_tls_waits(int result);

  Descriptor descriptor_;
  std::unique_ptr<ssl_st, FreeTls> tls_;
  bool waits_to_write_ = false;
};

}  // namespace millrace::kafka::wire
