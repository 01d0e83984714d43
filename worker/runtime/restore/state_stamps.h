#pragma once

#include <filesystem>
#include <string>

#include "worker/plan/layout.h"
#include "worker/runtime/restore/local_state.h"

namespace millrace::runtime {

// Removes the local state that no changelog's id would expose as outdated: all tasks' if the app has been reset since,
// and a global table's if its formats have changed. `path` is that of `folder`, in which no store may be open.
void discard_outdated_state(const std::filesystem::path& path, const StateFolder& folder, const std::string& generation,
                            const topology::Layout& layout);

}  // namespace millrace::runtime
