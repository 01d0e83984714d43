#include "worker/server/hosted_worker.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "common/base/host.h"
#include "common/base/text.h"
#include "worker/calls/http_calls.h"
#include "worker/engine/executable.h"
#include "worker/plan/graph.h"
#include "worker/server/address.h"

namespace millrace::server {
namespace {

// The worker must know its endpoint before the server can be made, so the port is chosen first.
int free_port() {
  const int probe = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{.sin_family = AF_INET};
  socklen_t length = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const bool found = probe >= 0 && ::bind(probe, generic, length) == 0 && ::getsockname(probe, generic, &length) == 0;
  const int error = errno;
  if (probe >= 0) ::close(probe);
  if (!found) throw std::system_error(error, std::generic_category(), "cannot find a free port");
  return ntohs(address.sin_port);
}

void check_address(const std::string& address) {
  if (is_address(address)) return;
  throw std::invalid_argument(spec::excerpt(address) + " is not an address; write host:port, as in 127.0.0.1:8080");
}

// A pod's spec can only say $(POD_IP):8080, whatever the address's family.
std::string with_brackets(std::string address) {
  const std::size_t port = address.rfind(':');
  in6_addr parsed{};
  if (port == std::string::npos || ::inet_pton(AF_INET6, address.substr(0, port).c_str(), &parsed) != 1) return address;
  return "[" + address.insert(port, "]");
}

std::string concrete(std::string listen, const std::string& endpoint) {
  if (listen.starts_with(':')) listen.insert(0, "0.0.0.0");
  // Other workers could not reach it otherwise. [::] takes IPv4 connections too.
  if (listen.starts_with("0.0.0.0:") && with_brackets(endpoint).starts_with('[')) {
    listen.replace(0, listen.find(':'), "[::]");
  }
  if (listen.ends_with(":0")) listen.replace(listen.size() - 1, 1, std::to_string(free_port()));
  check_address(listen);
  return listen;
}

runtime::WorkerOptions with_endpoint(runtime::WorkerOptions options, const std::string& address) {
  if (!options.endpoint.empty()) {
    options.endpoint = with_brackets(options.endpoint);
    check_address(options.endpoint);
  } else if (address.starts_with("0.0.0.0:") || address.starts_with("[::]:")) {
    options.endpoint = host_name() + address.substr(address.rfind(':'));
  } else {
    options.endpoint = address;
  }
  return options;
}

runtime::WorkerOptions with_calls(runtime::WorkerOptions options, const topology::Layout& layout) {
  options = runtime::with_defaults(std::move(options));
  if (!options.calls) options.calls = calls::make_http_calls(layout, options.call_secrets, options.memory_limit_bytes);
  return options;
}

}  // namespace

HostedWorker::HostedWorker(const std::shared_ptr<const topology::Graph>& graph, runtime::WorkerOptions options,
                           const std::string& listen, std::string token)
    : address_(concrete(listen, options.endpoint)),
      worker_(topology::executable(graph), with_calls(with_endpoint(std::move(options), address_), graph->layout())),
      server_(worker_, graph, address_, std::move(token)) {}

}  // namespace millrace::server
