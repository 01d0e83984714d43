#pragma once

#include <optional>
#include <string>

#include "operator/model/json.h"
#include "operator/model/topology.h"
#include "operator/model/version.h"

namespace millrace::op {

struct CheckedApp {
  std::optional<Version> version;  // Empty when there are problems.
  std::string problems;            // In the words of `millrace validate`, a line each.
};

// `object` is a StreamApp from the API server.
CheckedApp check_app(const Json& object, InspectTopology inspect);

// The Version whose `manifest` that is, sized as `object` says now, so that scaling works while the rest of `object`
// is invalid.
std::optional<Version> earlier_version(Json manifest, const Json& object, InspectTopology inspect);

}  // namespace millrace::op
