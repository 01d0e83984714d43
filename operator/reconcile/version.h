#pragma once

#include <optional>
#include <string>

#include "common/api/stream_app.h"
#include "common/api/topology_description.h"
#include "operator/kube/json.h"

namespace millrace::op {

// A manifest that is fit to run, less the fields that only the operator acts on. `app` has those too.
struct Version {
  spec::StreamApp app;
  std::string manifest;  // What workers are given, as JSON.
  std::string id;        // A hash of `manifest`.
  std::string layout;    // Workers of two versions never run side by side unless this is equal.
  std::optional<api::TopologyDescription> description;  // Empty for a program of the user's own.
  bool holds_count = false;                             // Its `autoscaling` is a stand-in for an invalid one.
};

struct CheckedApp {
  std::optional<Version> version;  // Empty when there are problems.
  std::string problems;            // In the words of `millrace validate`, a line each.
};

// `object` is a StreamApp from the API server.
CheckedApp check_app(const Json& object);

// The Version whose `manifest` that is, sized as `object` says now, so that scaling works while the rest of `object`
// is invalid.
std::optional<Version> earlier_version(Json manifest, const Json& object);

}  // namespace millrace::op
