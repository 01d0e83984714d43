#pragma once

#include <stdexcept>
#include <string>

#include "common/http/client.h"

namespace millrace::cli {

// A failure that may pass by itself, so a command that watches or waits goes on.
class Unavailable : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Calls the routes of one worker.
class WorkerClient {
 public:
  struct Target {
    std::string address;  // host:port
    std::string token;    // Empty to send none.
    // For messages: what to call the worker, and the remedies.
    std::string name;
    std::string if_unreachable;
    std::string if_refused;
  };

  // Of the flag --worker and the variable MILLRACE_TOKEN. Throws UsageError.
  static Target from_flag(const std::string& address);

  explicit WorkerClient(Target target) : target_(std::move(target)) {}

  // Returns the JSON of a success. Throws Unavailable, or std::runtime_error where asking again will not help.
  std::string call(const std::string& method, const std::string& path, std::string body = {});

  // For an answer that no worker would give.
  [[noreturn]] void refuse_answer() const;

 private:
  Target target_;
  http::Client client_;
};

}  // namespace millrace::cli
