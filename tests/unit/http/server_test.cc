#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "common/http/client.h"
#include "common/http/server.h"

namespace millrace::http {
namespace {

Response echo(const Request& request) {
  if (request.path == std::vector<std::string>{"throw"}) throw std::runtime_error("secret detail");
  std::string text = request.method;
  for (const auto& segment : request.path) text += "[" + segment + "]";
  for (const auto& [name, value] : request.query) text.append(" ").append(name).append("=").append(value);
  return {.body = text + request.body};
}

std::string address_of(const Server& server) { return "127.0.0.1:" + std::to_string(server.port()); }

ClientResponse call(const Server& server, ClientRequest request) {
  request.url = "http://" + address_of(server) + request.url;
  request.timeout_ms = 60'000;
  return Client().send(request);
}

TEST(HttpServer, HandsOverDecodedRequests) {
  const Server server("127.0.0.1:0", echo);
  EXPECT_EQ(call(server, {.url = "/a%2Fb/c+d%20%25/?x=1%262"}).body, "GET[a/b][c+d %][] x=1&2");
  EXPECT_EQ(call(server, {.method = "POST", .url = "/a", .body = "body"}).body, "POST[a]body");
  const ClientResponse failed = call(server, {.url = "/throw"});
  EXPECT_EQ(failed.status, 500);
  EXPECT_THAT(failed.body, testing::Not(testing::HasSubstr("secret")));
}

TEST(HttpServer, RefusesWhatIsTooLarge) {
  const Server server("127.0.0.1:0", echo);
  EXPECT_EQ(call(server, {.method = "POST", .url = "/", .body = std::string(Server::kMaxBodyBytes + 1, 'x')}).status,
            413);
  EXPECT_EQ(call(server, {.url = "/" + std::string(9000, 'x')}).status, 414);
  ClientRequest many_headers{.url = "/"};
  for (int i = 0; i < 101; ++i) many_headers.headers.emplace_back("X-" + std::to_string(i), "v");
  EXPECT_EQ(call(server, many_headers).status, 400);
  EXPECT_EQ(call(server, {.url = "/"}).status, 200);
}

TEST(HttpServer, SlowRequestsDoNotHoldUpOthers) {
  constexpr int kAtOnce = 16;
  std::latch all_arrived(kAtOnce);
  const Server server("127.0.0.1:0", [&](const Request&) {
    all_arrived.arrive_and_wait();
    return Response{};
  });
  std::vector<std::jthread> callers(kAtOnce);
  for (auto& caller : callers) caller = std::jthread([&] { EXPECT_EQ(call(server, {.url = "/"}).status, 200); });
}

TEST(HttpServer, SaysWhyItCannotListen) {
  const Server server("127.0.0.1:0", echo);
  for (const std::string& address :
       {address_of(server), std::string("8080"), std::string("127.0.0.1:"), std::string("127.0.0.1:70000")}) {
    EXPECT_THAT([&] { Server(address, echo); },
                testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(address)));
  }
}

}  // namespace
}  // namespace millrace::http
