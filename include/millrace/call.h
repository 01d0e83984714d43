#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "millrace/types.h"

// What Stream::call is told, and what it gives (docs/call.md).
namespace millrace {

struct Call {
  std::string url;  // With {} for each part of the path or the query that a record fills in.
  std::string method = "GET";
  std::string secret_name = {};  // Of Config::secrets, or of a folder in --secrets-dir.
  Duration cache = {};           // How long an answer serves for equal requests.
  Duration timeout = std::chrono::seconds(10);
  int concurrency = 256;  // Requests in flight, for each worker.
};

struct CallRequest {
  std::vector<std::string> parts = {};  // One for each {} of the URL. They are escaped.
  std::map<std::string, std::string> headers = {};
  std::optional<std::string> body = {};  // JSON, unless `headers` have a Content-Type.
};

// A step is given only 2xx, and 404 to a GET.
struct CallResponse {
  int status = 200;
  std::string body = {};
};

// A request as a TestDriver shows it, in place of making it.
struct HttpRequest {
  std::string method;
  std::string url;
  std::map<std::string, std::string> headers;
  std::optional<std::string> body;
};

}  // namespace millrace
