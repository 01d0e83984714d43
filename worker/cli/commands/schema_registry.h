#pragma once

#include <memory>
#include <string>

#include "worker/cli/commands/commands.h"

namespace millrace::cli {

// The graph for a worker: that of `loaded`, with its formats on the manifest's schema registry. Credentials come
// from `secret_dir`, which may be empty, or from the environment. It may start threads, but contacts nothing. Throws
// UsageError.
std::shared_ptr<const topology::Graph> with_schema_registry(const LoadedApp& loaded, const std::string& secret_dir,
                                                            const Program& program);

}  // namespace millrace::cli
