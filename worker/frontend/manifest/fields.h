#pragma once

#include "worker/frontend/manifest/step.h"

namespace millrace::topology::manifest {

// The `fields` of an aggregate.
Fields read_fields(const Step& step, const spec::Node& map);

}  // namespace millrace::topology::manifest
