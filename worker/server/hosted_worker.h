#pragma once

#include <memory>
#include <string>

#include "worker/runtime/worker.h"
#include "worker/server/worker_server.h"

namespace millrace::server {

// A worker that has not started yet, and the server of its routes, which already listens.
class HostedWorker {
 public:
  // `listen` is host:port, where port 0 stands for a free one. An empty `options.endpoint` is derived from it. Throws
  // std::invalid_argument for a malformed address, and std::runtime_error if it cannot listen.
  HostedWorker(const std::shared_ptr<const topology::Graph>& graph, runtime::WorkerOptions options,
               const std::string& listen, std::string token);

  [[nodiscard]] runtime::Worker& worker() { return worker_; }
  [[nodiscard]] Queries& queries() { return server_.queries(); }
  [[nodiscard]] const std::string& address() const { return address_; }  // With the port that was chosen.

 private:
  std::string address_;
  runtime::Worker worker_;
  WorkerServer server_;
};

}  // namespace millrace::server
