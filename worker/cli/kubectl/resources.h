#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/api/kube_object.h"

// What the plugin makes of StreamApps, StreamSnapshots and lists of pods, as the API server sends them. Nothing here
// does I/O.
namespace millrace::cli::kubectl {

using kube::Json;

// The names of the pods whose worker runs, with those most likely to answer first.
std::vector<std::string> running_workers(const Json& pods);

// For an app with no such pod: the cause, and the remedy.
std::string why_no_workers(const Json& app);

// `status` is the JSON of /v1/app, or empty with no worker to ask. Adds the operator's verdict, the drops that only
// the operator remembers, and the pods that are not among its workers.
std::string with_cluster_view(const std::string& status, const Json& app, const Json& pods);

std::optional<std::string> why_no_snapshot(const Json& app);

// A reset that is asked for and does not run now would strike when nobody expects it.
std::optional<std::string> why_no_reset(const Json& app);

// A JSON patch that applies only to this very app, and not to a namesake in another cluster or a later one.
std::string reset_patch(const Json& app, const std::string& id, const std::string& from);

// How far the operator has come with a request.
struct Progress {
  enum class Stage : std::uint8_t { kWaiting, kDone, kFailed };
  Stage stage = Stage::kWaiting;
  std::string message;
};
Progress snapshot_progress(const Json& snapshot);
Progress reset_progress(const Json& app, const std::string& id);

}  // namespace millrace::cli::kubectl
