#pragma once

#include <string>

#include "worker/plan/layout.h"
#include "worker/runtime/restore/local_state.h"

namespace millrace::runtime {

// Removes the local state that no changelog's id would expose as outdated: all tasks' if the app has been reset since,
// and a global table's if its formats have changed. No replica may be leased.
void discard_outdated_state(LocalState& state, const std::string& generation, const topology::Layout& layout);

}  // namespace millrace::runtime
