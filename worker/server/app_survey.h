#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "common/http/client.h"
#include "worker/server/app_status.h"

namespace millrace::server {

// Asks an app's other workers, so that a client need reach only one. Threads may share an instance.
class AppSurvey {
 public:
  static constexpr int kMaxRunning = 4;
  static constexpr Millis kTimeoutMs = 3000;  // For all the workers together.
  static constexpr std::size_t kMaxStatusBytes = std::size_t{2} << 20U;

  // With a body it is a POST.
  struct Question {
    std::string path;
    std::string body;
  };

  explicit AppSurvey(std::string token) : token_(std::move(token)) {}

  // An answer or a failure for each of the assignment's workers but `self`. Nothing while `kMaxRunning` others run.
  std::optional<std::map<assignment::InstanceId, StatusAnswer>> ask_others(const assignment::Assignment& assignment,
                                                                           const assignment::InstanceId& self,
                                                                           const Question& question = {"/v1/status",
                                                                                                       ""});

 private:
  StatusAnswer ask(const std::string& endpoint, const Question& question, Millis deadline);

  std::string token_;
  http::Client client_;
  std::atomic<int> running_ = 0;
};

}  // namespace millrace::server
