#pragma once

#include <string>

#include "common/base/published.h"
#include "common/http/server.h"

namespace millrace::server {

// Tells the operator how far a rewind or a clone is, at the route where workers tell of their snapshots.
class LoadingServer {
 public:
  // An empty `token` lets anyone ask. Throws std::runtime_error if it cannot listen.
  LoadingServer(const std::string& address, std::string token);

  void show(const std::string& progress) { progress_.set(progress); }

 private:
  [[nodiscard]] http::Response handle(const http::Request& request) const;

  std::string token_;
  Published<std::string> progress_{"starting"};
  http::Server server_;
};

}  // namespace millrace::server
