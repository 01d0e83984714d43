#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "common/http/client.h"

namespace millrace::http {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

// Takes one request and answers with exactly these bytes, which need not be good HTTP.
class ScriptedServer {
 public:
  enum class Then : std::uint8_t { kClose, kStaySilent };

  ScriptedServer(std::string answer, Then then) : listener_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    EXPECT_EQ(bind(listener_, generic, size) | listen(listener_, 1) | getsockname(listener_, generic, &size), 0);
    url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this, answer = std::move(answer), then] { serve(answer, then); });
  }

  ~ScriptedServer() {
    ended_.set_value();
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  std::string url;
  std::promise<std::string> request;

 private:
  void serve(const std::string& answer, Then then) {
    const int connection = accept(listener_, nullptr, nullptr);
    if (connection < 0) return;
    std::string head;
    for (char byte = 0; !head.ends_with("\r\n\r\n") && read(connection, &byte, 1) == 1;) head += byte;
    request.set_value(head);
    send(connection, answer.data(), answer.size(), MSG_NOSIGNAL);
    if (then == Then::kStaySilent) ended_.get_future().wait();
    close(connection);
  }

  int listener_;
  std::promise<void> ended_;
  std::thread thread_;
};

using enum ScriptedServer::Then;

const std::string kChunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

TEST(HttpClient, SendsThePathAsGivenAndReturnsAnyStatus) {
  ScriptedServer server("HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nno", kClose);
  const ClientResponse response =
      Client().send({.url = server.url + "/keys/" + url_escape("a/b ?%") + "?x=1", .headers = {{"X-A", "b"}}});
  EXPECT_EQ(response.status, 404);
  EXPECT_EQ(response.content_type, "text/plain");
  EXPECT_EQ(response.body, "no");
  EXPECT_THAT(server.request.get_future().get(),
              AllOf(HasSubstr("GET /keys/a%2Fb%20%3F%25?x=1 "), HasSubstr("X-A:b\r\n")));
}

TEST(HttpClient, FollowsNoRedirect) {
  const ScriptedServer other("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", kClose);
  const ScriptedServer server("HTTP/1.1 302 Found\r\nLocation: " + other.url + "\r\nContent-Length: 0\r\n\r\n", kClose);
  EXPECT_EQ(Client().send({.url = server.url}).status, 302);
}

TEST(HttpClient, NamesTheServerButNotThePathWhenNoWholeAnswerComes) {
  const struct {
    std::string answer;
    ScriptedServer::Then then;
    Millis timeout_ms;
    std::string message;
  } cases[] = {
      {"", kStaySilent, 100, "within 100 ms"},
      {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", kStaySilent, 100, "within 100 ms"},
      {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", kClose, 60'000, ""},
      {kChunked + "4\r\nhalf\r\n", kClose, 60'000, ""},
      {"not HTTP\r\n\r\n", kClose, 60'000, ""},
      {"HTTP/1.1 200 OK\r\nContent-Length: 65\r\n\r\n" + std::string(65, 'x'), kClose, 60'000, "larger than 64 bytes"},
      {kChunked + "41\r\n" + std::string(65, 'x') + "\r\n", kStaySilent, 60'000, "larger than 64 bytes"},
  };
  for (const auto& each : cases) {
    const ScriptedServer server(each.answer, each.then);
    const ClientRequest request{.url = server.url + "/secret", .timeout_ms = each.timeout_ms, .max_response_bytes = 64};
    EXPECT_THAT(
        [&] { Client().send(request); },
        ThrowsMessage<ClientError>(AllOf(HasSubstr(server.url), HasSubstr(each.message), Not(HasSubstr("secret")))))
        << each.answer;
  }
}

TEST(HttpClient, HandsOverLinesWhileTheStreamIsOpenAndStopsWhenAsked) {
  const ScriptedServer server(kChunked + "6\r\none\ntw\r\n2\r\no\n\r\n", kStaySilent);
  std::stop_source stop;
  std::vector<std::string> lines;
  const auto follow = [&] {
    Client().stream_lines({.url = server.url, .timeout_ms = 60'000, .stop = stop.get_token()},
                          [&](std::string_view line) {
                            lines.emplace_back(line);
                            if (lines.size() == 2) stop.request_stop();
                            return true;
                          });
  };
  EXPECT_THAT(follow, ThrowsMessage<ClientError>(HasSubstr("cancelled")));
  EXPECT_THAT(lines, ElementsAre("one", "two"));
}

TEST(HttpClient, RefusesBadRequestsBeforeSendingThem) {
  const ScriptedServer server("", kClose);
  Client client;
  for (const std::string& url : {std::string(), std::string("file:///x"), server.url + "/a b"}) {
    EXPECT_THROW(client.send({.url = url}), ClientError) << url;
  }
  EXPECT_THAT([&] { client.send({.url = server.url, .headers = {{"A", "b\r\nC: d"}}}); },
              ThrowsMessage<ClientError>(HasSubstr("line break")));
  EXPECT_THROW(Client({.authorities_pem = "text"}), ClientError);
  EXPECT_THROW(Client({.certificate_pem = "text", .key_pem = "text"}), ClientError);
}

}  // namespace
}  // namespace millrace::http
