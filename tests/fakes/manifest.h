#pragma once

#include <memory>
#include <string>

#include "worker/plan/graph.h"

namespace millrace::fakes {

inline const std::string kApplicationId = "app";

// `flows` is a manifest's `topology`. Throws std::invalid_argument for the first problem.
std::shared_ptr<const topology::Graph> compile_flows(const std::string& flows);

}  // namespace millrace::fakes
