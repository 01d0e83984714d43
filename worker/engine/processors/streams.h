#pragma once

#include "worker/engine/processors/processor.h"
#include "worker/engine/processors/tables.h"

// The processors of the steps with these names in plan/steps.h.
namespace millrace::processors {

Factory flat_map(Function each, ItemFunction key, ItemFunction value);
Factory dedupe(Function id, Millis within, StoreSpec store);  // From `dedupe_store`.

}  // namespace millrace::processors
