#include "worker/server/worker_server.h"

#include <fmt/format.h>

#include <set>
#include <stdexcept>

#include "common/api/topology_description.h"
#include "common/base/metrics.h"
#include "common/base/text.h"
#include "worker/plan/graph.h"
#include "worker/plan/topology_description.h"
#include "worker/serde/registry/error.h"
#include "worker/server/metrics_view.h"
#include "worker/server/steps.h"
#include "worker/server/tap.h"
#include "worker/server/token.h"
#include "worker/server/views.h"
#include "worker/value/json.h"

namespace millrace::server {
namespace {

using Path = std::vector<std::string>;

http::Response json(int status, std::string body) {
  return {.status = status, .content_type = "application/json", .body = std::move(body) + "\n"};
}

http::Response error(int status, std::string_view message, std::pair<std::string, std::string> header = {}) {
  http::Response response = json(status, error_json(message));
  if (!header.first.empty()) response.headers.push_back(std::move(header));
  return response;
}

http::Response too_busy() {
  return error(503, fmt::format("this worker is busy with {} such requests; try again", AppSurvey::kMaxRunning),
               {"Retry-After", "1"});
}

http::Response probe(bool passes, std::string_view otherwise) {
  return {.status = passes ? 200 : 503, .body = fmt::format("{}\n", passes ? "ok" : otherwise)};
}

enum class Route : std::uint8_t {
  kHealth,
  kReady,
  kMetrics,
  kStatus,
  kApp,
  kDescribe,
  kTap,
  kPeerTap,
  kKey,
  kRange,
  kDrain,
  kStandbys,
  kSuccessor,
  kPeer,
  kSnapshots,
  kSnapshotRequest
};

std::optional<Route> route_of(const Path& path) {
  static const std::map<Path, Route> kFixed = {{{"healthz"}, Route::kHealth},
                                               {{"readyz"}, Route::kReady},
                                               {{"metrics"}, Route::kMetrics},
                                               {Path({"v1", "status"}), Route::kStatus},
                                               {Path({"v1", "drain"}), Route::kDrain},
                                               {Path({"v1", "standbys"}), Route::kStandbys},
                                               {{"v1", "peer", "read"}, Route::kPeer},
                                               {Path({"v1", "snapshots"}), Route::kSnapshots},
                                               {Path({"v1", "describe"}), Route::kDescribe},
                                               {Path({"v1", "tap"}), Route::kTap},
                                               {{"v1", "peer", "tap"}, Route::kPeerTap},
                                               {Path({"v1", "app"}), Route::kApp},
                                               {Path({"v1", "successor"}), Route::kSuccessor}};
  if (const auto found = kFixed.find(path); found != kFixed.end()) return found->second;
  if (path.size() == 3 && path[0] == "v1" && path[1] == "snapshots") return Route::kSnapshotRequest;
  if (path.size() < 4 || path[0] != "v1" || path[1] != "stores") return std::nullopt;
  if (path.size() == 4 && path[3] == "range") return Route::kRange;
  if (path.size() == 5 && path[3] == "keys") return Route::kKey;
  return std::nullopt;
}

// The method that the route takes; of several, `asked` if that is one.
const char* method_of(Route route, std::string_view asked) {
  if (route == Route::kSnapshotRequest) return asked == "DELETE" ? "DELETE" : "PUT";
  if (route == Route::kTap || route == Route::kPeerTap) return "POST";
  if (route == Route::kDrain) return asked == "DELETE" ? "DELETE" : "POST";
  return route == Route::kStandbys || route == Route::kSuccessor || route == Route::kPeer ? "POST" : "GET";
}

std::string offer_stores(const std::string& name, const topology::Graph& graph) {
  std::set<std::string_view> stores;
  for (const topology::Node& node : graph.nodes()) stores.insert(node.stores.begin(), node.stores.end());
  return spec::offer(name, std::vector(stores.begin(), stores.end()), "stores");
}

}  // namespace

WorkerServer::WorkerServer(runtime::Worker& worker, std::shared_ptr<const topology::Graph> graph,
                           const std::string& address, std::string token)
    : worker_(worker),
      graph_(std::move(graph)),
      token_(std::move(token)),
      queries_(directory_of(worker), {.application_id = graph_->options().application_id, .token = token_}),
      survey_(token_),
      server_(address, [this](const http::Request& request) { return handle(request); }) {}

http::Response WorkerServer::handle(const http::Request& request) {
  const bool guarded = !token_.empty() && !request.path.empty() && request.path[0] == "v1";
  if (guarded && !has_token(request.authorization, token_)) {
    return error(401, "send the app's token, as 'Authorization: Bearer TOKEN'", {"WWW-Authenticate", "Bearer"});
  }
  try {
    return dispatch(request);
  } catch (const UnknownStore& unknown) {
    return error(404, unknown.what());
  } catch (const BadQuery& bad) {
    return error(400, bad.what());
  } catch (const QueryUnavailable& unavailable) {
    return error(503, unavailable.what(), {"Retry-After", "1"});
  } catch (const serde::RegistryError& problem) {
    return error(503, problem.what(), {"Retry-After", "1"});
  }
}

http::Response WorkerServer::dispatch(const http::Request& request) {
  const auto route = route_of(request.path);
  if (!route) {
    return error(404,
                 "there is no such route; try /v1/status, /v1/stores/STORE/range or /v1/stores/STORE/keys/KEY, with "
                 "%2F for a slash in a key");
  }
  if (const char* method = method_of(*route, request.method); request.method != method) {
    return error(405, fmt::format("use {} here", method), {"Allow", method});
  }
  switch (*route) {
    case Route::kHealth:
      return probe(worker_.healthy(), "failed or stuck; see /v1/status");
    case Route::kReady:
      return probe(worker_.ready(), "not ready; see /v1/status");
    case Route::kMetrics:
      return {.content_type = metrics::kContentType, .body = metrics_text(worker_, graph_->options().application_id)};
    case Route::kStatus:
      return json(200, status_json(worker_.status(), api::to_text(worker_.description()),
                                   topology::topic_use(graph_->layout()), worker_.probes()->report()));
    case Route::kApp:
    case Route::kDescribe:
      return app_status(request, route == Route::kDescribe);
    case Route::kTap:
    case Route::kPeerTap:
      return tap(request, route == Route::kTap);
    case Route::kDrain:
      if (request.method == "DELETE") {
        worker_.resume();
      } else {
        worker_.drain();
      }
      return json(202, "{}");
    case Route::kStandbys:
      worker_.set_standbys(parse_standby_count(request.body));
      return json(202, "{}");
    case Route::kSuccessor:
      worker_.set_successor_wait(parse_successor_wait(request.body));
      return json(202, "{}");
    case Route::kPeer:
      return {.content_type = "application/octet-stream",
              .body = encode(queries_.answer_peer(decode_request(request.body)))};
    case Route::kSnapshots:
    case Route::kSnapshotRequest:
      return snapshots(request);
    case Route::kKey:
      return query(request, request.path[4]);
    case Route::kRange:
      break;
  }
  return query(request, std::nullopt);
}

http::Response WorkerServer::app_status(const http::Request& request, bool as_picture) {
  const assignment::Assignment assignment = worker_.assignment();
  const runtime::WorkerStatus own = worker_.status();
  auto answers = survey_.ask_others(assignment, own.instance);
  if (!answers) return too_busy();
  const std::shared_ptr<const topology::Probes> probes = worker_.probes();
  (*answers)[own.instance] = {.body = status_json(own, "{}", {}, probes->report())};
  if (!as_picture) return json(200, app_status_json(graph_->options().application_id, assignment, *answers));

  const std::string format = request.query.contains("format") ? request.query.at("format") : "text";
  if (format != "text" && format != "mermaid") return error(400, "'format' must be text or mermaid");
  std::string text = describe_steps(probes->graph(), app_steps(*answers), format == "mermaid");
  for (const auto& [instance, answer] : *answers) {
    if (answer.failure.empty()) continue;
    text += fmt::format("\n{}The figures leave out worker {}: {}\n", format == "mermaid" ? "%% " : "",
                        assignment.workers.at(instance).name, answer.failure);
  }
  std::string quoted;
  expr::append_json_string(quoted, text);
  return json(200, R"({"text":)" + quoted + "}");
}

http::Response WorkerServer::tap(const http::Request& request, bool of_all_workers) {
  const std::shared_ptr<topology::Probes> probes = worker_.probes();
  const topology::LogicalPlan& plan = probes->graph().for_workers();
  TapRequest asked;
  std::size_t step = 0;
  topology::Taps::Render render;
  try {
    asked = parse_tap_request(request.body);
    step = topology::find_step(plan, asked.step);
    render = tap_renderer(asked.filter);
  } catch (const std::invalid_argument& bad) {
    return error(400, bad.what());
  }
  const auto caught = probes->taps.poll(asked.id, step, asked.limit, std::move(render));
  if (!caught) {
    return error(409, fmt::format("{} taps are open on this worker; end one, and wait {} s", topology::Taps::kMaxTaps,
                                  topology::Taps::kLeaseMs / 1000));
  }
  if (!of_all_workers) return json(200, catch_json(*caught));

  const assignment::Assignment assignment = worker_.assignment();
  const runtime::WorkerStatus own = worker_.status();
  auto others = tap_survey_.ask_others(assignment, own.instance, {"/v1/peer/tap", request.body});
  std::map<std::string, StatusAnswer> answers;
  for (const auto& [instance, worker] : assignment.workers) {
    if (instance == own.instance) continue;
    answers[worker.name] = others ? std::move(others->at(instance)) : StatusAnswer{.failure = "too many taps at once"};
  }
  answers[own.name] = {.body = catch_json(*caught)};
  return json(200, merged_catch_json(topology::step_names(plan)[step].text(), answers, asked.limit));
}

http::Response WorkerServer::snapshots(const http::Request& request) {
  if (!worker_.takes_snapshots()) return error(404, "this app takes no snapshots; set spec.snapshots");
  const std::optional<assignment::SnapshotSummary> summary = worker_.snapshots();
  if (!summary) return error(503, "this worker has not joined the app yet", {"Retry-After", "1"});
  if (request.method == "GET") return json(200, snapshots_json(*summary));
  const std::string& name = request.path[2];
  const assignment::SnapshotRequest asked = parse_snapshot_request(name, request.body);
  if (request.method == "DELETE") {
    worker_.withdraw_snapshot_request(name);
  } else if (!worker_.request_snapshot(name, asked)) {
    return error(409,
                 fmt::format("an app may have {} snapshot requests; delete one", assignment::kMaxSnapshotRequests));
  }
  return json(202, "{}");
}

http::Response WorkerServer::query(const http::Request& request, std::optional<std::string_view> key) {
  const std::string& name = request.path[2];
  const std::shared_ptr<const topology::Graph> running = worker_.graph();
  const processors::StoreSpec* const store = running->store(name);
  if (store == nullptr) throw UnknownStore(name, offer_stores(name, *graph_));
  const QueryPage page = queries_.run(parse_query(*store, key, request.query));
  try {
    if (!key || store->definition.schema().timed()) return json(200, page_json(*store, page));
    return page.rows.empty() ? json(404, missing_key_json(page)) : json(200, row_json(*store, page));
  } catch (const expr::ValueError& unreadable) {
    return error(500, fmt::format("a row of store '{}' cannot be shown as JSON: {}", name, unreadable.what()));
  }
}

}  // namespace millrace::server
