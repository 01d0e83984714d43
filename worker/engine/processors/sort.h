#pragma once

#include "worker/engine/processors/processor.h"
#include "worker/plan/stores.h"

namespace millrace::processors {

// Sends each record once stream time is `grace` past it: by timestamp, and equal ones as they arrived.
Factory sort_by_time(Millis grace, topology::StoreSpec buffer);

}  // namespace millrace::processors
