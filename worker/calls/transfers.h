#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/identity/secret.h"
#include "worker/calls/dispatcher.h"

namespace millrace::calls {

// What a step's Secret gives its requests.
struct Credentials {
  std::string token;
  std::string username;
  std::string password;
  std::string authorities_pem;  // When empty, the system's are trusted.
  std::string certificate_pem;
  std::string key_pem;
};

// Throws std::invalid_argument, which quotes no value.
Credentials credentials_in(const identity::SecretData& secret);

// Many HTTP/1.1 requests at a time, over kept-alive connections, through libcurl. It follows no redirect and uses no
// proxy, so a request reaches only the server that it names. It belongs to one thread, apart from `wake`.
class Transfers {
 public:
  // Asked before more of an answer is taken in. After a no, the transfer rests, and asks again in each `wait`.
  using MayReceive = std::function<bool(RequestId, std::size_t bytes)>;

  // Throws std::runtime_error.
  explicit Transfers(MayReceive may_receive);
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers();

  // `credentials` must outlive this.
  void start(Attempt attempt, const Credentials& credentials);
  // Works until something has happened, `wake` is called or the time is up. Returns the transfers that have ended.
  std::vector<Outcome> wait(Millis timeout_ms);
  void wake();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::calls
