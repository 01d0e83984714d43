#pragma once

#include "worker/frontend/manifest/step.h"

namespace millrace::topology::manifest {

Flow compile_sort(const Step& step);
Flow compile_stateful(const Step& step);

}  // namespace millrace::topology::manifest
