#pragma once

#include "worker/frontend/manifest/step.h"
#include "worker/plan/windows.h"

namespace millrace::topology::manifest {

// Reads the argument of a `window` step, but for `late`. The builder checks the result as a whole.
Windows read_windows(const Step& step);

}  // namespace millrace::topology::manifest
