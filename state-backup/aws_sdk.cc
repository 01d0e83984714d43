#include "state-backup/aws_sdk.h"

#include <aws/core/Aws.h>
#include <aws/core/http/HttpClientFactory.h>
#include <aws/core/http/curl/CurlHttpClient.h>
#include <aws/core/http/standard/StandardHttpRequest.h>
#include <curl/curl.h>

#include <csignal>
#include <memory>
#include <mutex>

namespace millrace::backup {
namespace {

namespace http = Aws::Http;

// With libcurl's 16 KiB, a download spends more on system calls than on its bytes. The SDK has no setting for it.
class LargeReadsClient final : public http::CurlHttpClient {
 public:
  using CurlHttpClient::CurlHttpClient;

 protected:
  void OverrideOptionsOnConnectionHandle(CURL* handle) const override {
    constexpr long kReadBytes = 256L << 10U;
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, kReadBytes);
  }
};

class LargeReadsFactory final : public http::HttpClientFactory {
 public:
  [[nodiscard]] std::shared_ptr<http::HttpClient> CreateHttpClient(
      const Aws::Client::ClientConfiguration& settings) const override {
    return std::make_shared<LargeReadsClient>(settings);
  }

  [[nodiscard]] std::shared_ptr<http::HttpRequest> CreateHttpRequest(const Aws::String& uri, http::HttpMethod method,
                                                                     const Aws::IOStreamFactory& body) const override {
    return CreateHttpRequest(http::URI(uri), method, body);
  }

  [[nodiscard]] std::shared_ptr<http::HttpRequest> CreateHttpRequest(const http::URI& uri, http::HttpMethod method,
                                                                     const Aws::IOStreamFactory& body) const override {
    auto request = std::make_shared<http::Standard::StandardHttpRequest>(uri, method);
    request->SetResponseStreamFactory(body);
    return request;
  }

  void InitStaticState() override {
    http::CurlHttpClient::InitGlobalState();
    // OpenSSL may write to a connection that the store has closed.
    static_cast<void>(std::signal(SIGPIPE, [](int /*signal*/) {}));
  }
};

}  // namespace

void start_aws_sdk() {
  static std::once_flag started;
  std::call_once(started, [] {
    Aws::SDKOptions options;
    options.httpOptions.httpClientFactory_create_fn = [] { return std::make_shared<LargeReadsFactory>(); };
    Aws::InitAPI(options);
  });
}

}  // namespace millrace::backup
