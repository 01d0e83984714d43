#pragma once

#include <string>

#include "worker/cli/kubectl/kubectl.h"

namespace millrace::cli::kubectl {

// Compares the manifest in `file` with the version that runs under its name. Throws as cli::diff does.
void diff(const std::string& file, ClusterFlags cluster);

}  // namespace millrace::cli::kubectl
