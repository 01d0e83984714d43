#pragma once

#include <memory>
#include <string>

#include "worker/cli/commands/commands.h"

namespace millrace::serde {
class Registry;
}

namespace millrace::cli {

// As WorkerOptions::plan_earlier: the flows in `topology_json`, under all the other settings of `present`.
std::shared_ptr<const topology::Graph> plan_earlier(const std::string& topology_json, const LoadedApp& present,
                                                    const Program& program, std::shared_ptr<serde::Registry> registry);

}  // namespace millrace::cli
