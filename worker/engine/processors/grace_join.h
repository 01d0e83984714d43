#pragma once

#include "worker/engine/processors/processor.h"
#include "worker/engine/processors/tables.h"

namespace millrace::processors {

struct JoinGrace {
  Millis grace = 0;
  Millis history = 0;  // The table's, which is no shorter.
  StoreSpec buffer;    // From `buffer_store`.
  bool passes_deletes = false;
};

// Holds each record until stream time is `grace` past it, and then gives it to `join`, which keeps no state. The
// processor is a DueWork, by the table's time: a record also goes on just before the table would forget its version.
Factory joining_after_grace(Factory join, JoinGrace grace);

}  // namespace millrace::processors
