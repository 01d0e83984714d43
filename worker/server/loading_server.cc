#include "worker/server/loading_server.h"

#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "worker/server/token.h"

namespace millrace::server {

LoadingServer::LoadingServer(const std::string& address, std::string token)
    : token_(std::move(token)), server_(address, [this](const http::Request& request) { return handle(request); }) {}

http::Response LoadingServer::handle(const http::Request& request) const {
  if (!token_.empty() && !has_token(request.authorization, token_)) {
    return {.status = 401, .body = "send the app's token\n", .headers = {{"WWW-Authenticate", "Bearer"}}};
  }
  if (request.method != "GET" || request.path != std::vector<std::string>{"v1", "snapshots"}) {
    return {.status = 404, .body = "there is only GET /v1/snapshots\n"};
  }
  const nlohmann::json body = {{"loading", *progress_.get()}};
  return {.content_type = "application/json", .body = body.dump() + "\n"};
}

}  // namespace millrace::server
