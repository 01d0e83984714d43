#pragma once

#include "worker/frontend/manifest/step.h"

namespace millrace::topology::manifest {

Flow compile_cogroup(const Step& step);

}  // namespace millrace::topology::manifest
