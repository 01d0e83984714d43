#pragma once

#include <memory>

#include "worker/plan/graph.h"

namespace millrace::topology {

// `store` and `policy` must outlive the loader.
std::unique_ptr<GlobalTableLoader> make_global_loader(const GlobalSource& global, const processors::StoreSpec& store,
                                                      const ErrorPolicy& policy);

}  // namespace millrace::topology
