#pragma once

#include <optional>

#include "common/api/problem.h"
#include "common/api/stream_app.h"
#include "common/api/topology_description.h"
#include "operator/model/json.h"

// All that the operator needs to know of a manifest's topology. Only topology.cc includes anything from worker/.
namespace millrace::op {

struct TopologyFacts {
  spec::Problems problems;

  // These two are empty when there are problems, or the manifest has no topology.
  std::optional<api::TopologyDescription> description;
  // Its tasks, stores and internal topics. This is hashed into Version::layout, so any change to how it is written
  // makes an upgrade of the operator stop and restart every app.
  Json tasks;
};

TopologyFacts inspect_topology(const spec::StreamApp& app);

}  // namespace millrace::op
