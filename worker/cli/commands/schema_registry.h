#pragma once

#include <memory>
#include <string>

#include "worker/cli/commands/commands.h"

namespace millrace::serde {
class Registry;
}

namespace millrace::cli {

// The manifest's schema registry, or null. Credentials come from `flags`, or from the environment. It may start
// threads, but contacts nothing. Throws UsageError.
std::shared_ptr<serde::Registry> registry_of(const spec::StreamApp& app, const RegistryFlags& flags);

// The graph for a worker: that of `loaded`, with its formats on that registry. Throws UsageError.
std::shared_ptr<const topology::Graph> with_schema_registry(const LoadedApp& loaded,
                                                            const std::shared_ptr<serde::Registry>& registry,
                                                            const Program& program);

}  // namespace millrace::cli
