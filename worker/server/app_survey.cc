#include "worker/server/app_survey.h"

#include <fmt/format.h>

#include <vector>

#include "state-backup/transfer.h"
#include "worker/server/running.h"

namespace millrace::server {
namespace {

constexpr int kThreads = 32;

}  // namespace

std::optional<std::map<assignment::InstanceId, StatusAnswer>> AppSurvey::ask_others(
    const assignment::Assignment& assignment, const assignment::InstanceId& self, const Question& question) {
  const Running running(running_);
  if (running.number() > kMaxRunning) return std::nullopt;

  std::map<assignment::InstanceId, StatusAnswer> answers;
  std::vector<std::pair<std::string, StatusAnswer*>> calls;
  for (const auto& [instance, worker] : assignment.workers) {
    if (instance != self) calls.emplace_back(worker.endpoint, &answers[instance]);
  }
  const Millis deadline = steady_clock_ms() + kTimeoutMs;
  backup::in_parallel(
      calls.size(), kThreads, [] { return false; },
      [&](std::size_t call, const backup::Cancelled&) {
        *calls[call].second = ask(calls[call].first, question, deadline);
      });
  return answers;
}

StatusAnswer AppSurvey::ask(const std::string& endpoint, const Question& question, Millis deadline) {
  if (endpoint.empty()) return {.failure = "it serves no HTTP routes"};
  http::ClientRequest request{.method = question.body.empty() ? "GET" : "POST",
                              .url = fmt::format("http://{}{}", endpoint, question.path),
                              .body = question.body,
                              .timeout_ms = deadline - steady_clock_ms(),
                              .max_response_bytes = kMaxStatusBytes};
  if (request.timeout_ms <= 0) return {.failure = "there was no time left to ask it"};
  if (!token_.empty()) request.headers.emplace_back("Authorization", "Bearer " + token_);
  try {
    http::ClientResponse response = client_.send(request);
    if (response.status == 200) return {.body = std::move(response.body)};
    if (!question.body.empty() && (response.status == 404 || response.status == 400))
      return {.failure = "it runs another version of the app"};
    if (response.status == 401) return {.failure = "it has another token; give all workers the same MILLRACE_TOKEN"};
    return {.failure = fmt::format("{} answered with status {}", endpoint, response.status)};
  } catch (const http::ClientError& error) {
    return {.failure = error.what()};
  }
}

}  // namespace millrace::server
