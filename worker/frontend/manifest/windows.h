#pragma once

#include <optional>
#include <string>

#include "worker/frontend/manifest/step.h"
#include "worker/plan/windows.h"

namespace millrace::topology::manifest {

// The `timeZone` of a window or a source. Nothing if it has none, or an unknown one.
std::optional<std::string> read_time_zone(const Step& step);

// Reads the argument of a `window` step, but for `late`. The builder checks the result as a whole.
Windows read_windows(const Step& step);

}  // namespace millrace::topology::manifest
