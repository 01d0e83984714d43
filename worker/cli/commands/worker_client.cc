#include "worker/cli/commands/worker_client.h"

#include <fmt/format.h>

#include "common/base/host.h"
#include "worker/cli/commands/connection.h"
#include "worker/server/address.h"
#include "worker/value/value.h"

namespace millrace::cli {
namespace {

constexpr Millis kTimeoutMs = 30'000;
// A page ends with the row that takes it past 1 MiB, which may be as large as a changelog allows, and grows as JSON.
constexpr std::size_t kMaxAnswerBytes = std::size_t{128} << 20U;

// Empty unless the body is a worker's error.
std::string error_in(const std::string& body) {
  try {
    const expr::Value error = expr::Value::borrowed_json(body).field("error").resolved();
    return error.is(expr::Kind::kString) ? std::string(error.text()) : "";
  } catch (const expr::ValueError&) {
    return "";
  }
}

}  // namespace

WorkerClient::Target WorkerClient::from_flag(const std::string& address) {
  // A worker's log gives its address as a URL.
  const std::string plain = address.starts_with("http://") ? address.substr(address.find("//") + 2) : address;
  if (!server::is_address(plain))
    refuse_flag("--worker", address, "is not an address; write host:port, as in 127.0.0.1:8080");
  const std::string token = environment_variable("MILLRACE_TOKEN");
  return {.address = plain,
          .token = token,
          .name = plain,
          .if_unreachable = "check that the worker runs, and that --worker is its --listen address",
          .if_refused = token.empty() ? "set MILLRACE_TOKEN to the app's token"
                                      : "MILLRACE_TOKEN is wrong; set it to the token that the workers have"};
}

std::string WorkerClient::call(const std::string& method, const std::string& path, std::string body) {
  http::ClientRequest request{.method = method,
                              .url = "http://" + target_.address + path,
                              .body = std::move(body),
                              .timeout_ms = kTimeoutMs,
                              .max_response_bytes = kMaxAnswerBytes};
  if (!target_.token.empty()) request.headers.emplace_back("Authorization", "Bearer " + target_.token);
  http::ClientResponse response;
  try {
    response = client_.send(request);
  } catch (const http::ClientError& error) {
    throw Unavailable(fmt::format("{} does not answer ({}); {}", target_.name, error.what(), target_.if_unreachable));
  }
  if (response.status < 300 && response.body.starts_with('{')) return std::move(response.body);
  if (response.status == 414) throw std::runtime_error("a key is too long to ask for; a request may have 8 KiB");
  const std::string error = error_in(response.body);
  if (response.status == 503) throw Unavailable(target_.name + ": " + (error.empty() ? "it is too busy" : error));
  if (error.empty() && response.status == 500) throw std::runtime_error(target_.name + " failed; see its log");
  if (error.empty()) refuse_answer();
  if (response.status == 401) {
    throw std::runtime_error(fmt::format("{} refuses the request: {}", target_.name, target_.if_refused));
  }
  throw std::runtime_error(target_.name + ": " + error);
}

void WorkerClient::refuse_answer() const {
  throw std::runtime_error(fmt::format("{} is not a Millrace worker; {}", target_.name, target_.if_unreachable));
}

}  // namespace millrace::cli
