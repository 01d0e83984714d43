#pragma once

#include "worker/engine/processors/processor.h"
#include "worker/engine/processors/tables.h"

namespace millrace::processors {

struct Expiry {
  Millis ttl = 0;
  StoreSpec rows;
  StoreSpec index;  // From `buffer_store`. The step's times must be saved under its name.
  bool sends_old_values = false;
  bool follows_sources = false;  // The engine tells it the time of every record that may reach it.
};

// `table`, which must change only the row of each record's key, with its rows deleted `ttl` after their last change.
// The processor is a DueWork.
Factory expiring(Factory table, Expiry expiry);

// Hides the rows that have expired by the timestamp of the probe.
TableView unexpired_view(TableView table, Millis ttl);

}  // namespace millrace::processors
