#pragma once

#include <optional>
#include <string>

#include "common/api/stream_app.h"
#include "common/api/topology_description.h"

namespace millrace::op {

// A manifest that is fit to run. `manifest` and `id` leave out the fields that only the operator acts on, such as
// `replicas`; `app` has them all.
struct Version {
  spec::StreamApp app;
  std::string manifest;  // What workers are given, as JSON.
  std::string id;        // A hash of `manifest`.
  std::string layout;    // A hash of its tasks and stores. Workers whose layouts differ never run side by side.
  std::optional<api::TopologyDescription> description;  // Empty for a program of the user's own.
  bool holds_count = false;                             // `autoscaling` is invalid, so the count must stay.
};

}  // namespace millrace::op
