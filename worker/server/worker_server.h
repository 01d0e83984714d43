#pragma once

#include <memory>
#include <string>

#include "common/http/server.h"
#include "worker/runtime/worker.h"
#include "worker/server/app_survey.h"
#include "worker/server/queries.h"

namespace millrace::topology {
class Graph;
}

namespace millrace::server {

// Serves a worker's routes, which docs/queries.md lists, until it is destroyed. The worker must outlive it.
class WorkerServer {
 public:
  // `address` is as http::Server takes it. Unless `token` is empty, everything under /v1 needs it; it must be the same
  // on all of an app's workers. Throws std::runtime_error if it cannot listen.
  WorkerServer(runtime::Worker& worker, std::shared_ptr<const topology::Graph> graph, const std::string& address,
               std::string token);

  [[nodiscard]] int port() const { return server_.port(); }
  [[nodiscard]] Queries& queries() { return queries_; }

 private:
  [[nodiscard]] http::Response handle(const http::Request& request);
  [[nodiscard]] http::Response dispatch(const http::Request& request);
  [[nodiscard]] http::Response app_status(const http::Request& request, bool as_picture);
  [[nodiscard]] http::Response tap(const http::Request& request, bool of_all_workers);
  http::Response snapshots(const http::Request& request);
  [[nodiscard]] http::Response query(const http::Request& request, std::optional<std::string_view> key);

  runtime::Worker& worker_;
  std::shared_ptr<const topology::Graph> graph_;
  std::string token_;
  Queries queries_;
  AppSurvey survey_;
  AppSurvey tap_survey_{token_};  // So that taps leave status its share.
  http::Server server_;           // Last, since its threads use the rest.
};

}  // namespace millrace::server
