#pragma once

#include <memory>

#include "worker/plan/graph.h"
#include "worker/server/hosted_worker.h"

namespace millrace::detail {

// An app's present worker. A restart makes another.
struct Hosted {
  std::shared_ptr<server::HostedWorker> worker;  // Null before the start, and once it has ended.
  std::shared_ptr<const topology::Graph> graph;
};

}  // namespace millrace::detail
