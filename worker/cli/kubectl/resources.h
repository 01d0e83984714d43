#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/api/kube_object.h"
#include "common/api/status.h"

// What the plugin makes of StreamApps, StreamSnapshots and lists of pods, as the API server sends them. Nothing here
// does I/O.
namespace millrace::cli::kubectl {

using kube::Json;

// A StreamApp, with its status decoded.
struct App {
  explicit App(const Json& stream_app) : object(stream_app), status(api::read_status(stream_app)) {}

  Json object;
  api::Status status;
};

// The names of the pods whose worker runs, with those most likely to answer first.
std::vector<std::string> running_workers(const Json& pods);

// For an app with no such pod: the cause, and the remedy.
std::string why_no_workers(const App& app);

// `status` is the JSON of /v1/app, or empty with no worker to ask. Adds the operator's verdict, the drops that only
// the operator remembers, and the pods that are not among its workers.
std::string with_cluster_view(const std::string& status, const App& app, const Json& pods);

std::optional<std::string> why_no_snapshot(const App& app);

// A reset that is asked for and does not run now would strike when nobody expects it.
std::optional<std::string> why_no_reset(const App& app);
// `snapshot` is the StreamSnapshot of that name, or null.
std::optional<std::string> why_no_rewind(const App& app, const std::string& name, const Json& snapshot);

// A JSON patch that applies only to this very app, and not to a namesake in another cluster or a later one.
std::string reset_patch(const App& app, const std::string& id, const std::string& from,
                        const std::string& snapshot = "");

// The annotation holds one request at a time.
std::optional<std::string> why_no_skip(const App& app);

// How far the operator has come with a request.
struct RequestState {
  enum class Stage : std::uint8_t { kWaiting, kDone, kFailed };
  Stage stage = Stage::kWaiting;
  std::string message;
};
RequestState snapshot_state(const Json& snapshot);
RequestState skip_state(const App& app, const std::string& request);
RequestState reset_state(const App& app, const std::string& id);

}  // namespace millrace::cli::kubectl
